package main

import (
	"bytes"
	"fmt"
	"math"
)

// drawChart returns an SVG of p99 lateness in milliseconds against NAK rate, on logarithmic axes.
func drawChart(rates []int, ours, peer []float64) []byte {
	const left, right, top, bottom, decades = 80.0, 640.0, 60.0, 340.0, 4
	x := func(rate int) float64 {
		return left + (right-left)*math.Log(float64(rate)/float64(rates[0]))/math.Log(float64(rates[len(rates)-1])/float64(rates[0]))
	}
	y := func(ms float64) float64 { return bottom - (bottom-top)*min(math.Log10(max(ms, 1)), decades)/decades }
	var b bytes.Buffer
	text := func(x, y float64, anchor, color, s string) {
		fmt.Fprintf(&b, `<text x="%.1f" y="%.1f" text-anchor="%s" fill="%s">%s</text>`+"\n", x, y, anchor, color, s)
	}
	b.WriteString(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 400" font-family="sans-serif" font-size="13">` + "\n")
	b.WriteString(`<rect width="720" height="400" fill="white"/>` + "\n")
	text(360, 30, "middle", "#111", "How late a retry comes back (p99, 500 ms delay, 3-second flows)")
	for i, label := range []string{"1 ms", "10 ms", "100 ms", "1 s", "10 s"} {
		at := y(math.Pow10(i))
		fmt.Fprintf(&b, `<path d="M%g %.1fH%g" stroke="#ddd"/>`+"\n", left, at, right)
		text(left-10, at+4, "end", "#555", label)
	}
	for _, rate := range rates {
		label := fmt.Sprint(rate)
		if rate >= 1000 {
			label = fmt.Sprint(rate/1000, "k")
		}
		text(x(rate), bottom+20, "middle", "#555", label)
	}
	text(360, bottom+45, "middle", "#555", "Delayed NAKs a second")
	line := func(name, color string, values []float64, labelShift float64) {
		points := ""
		for i, v := range values {
			points += fmt.Sprintf("%.1f,%.1f ", x(rates[i]), y(v))
			fmt.Fprintf(&b, `<circle cx="%.1f" cy="%.1f" r="3.5" fill="%s"/>`+"\n", x(rates[i]), y(v), color)
		}
		fmt.Fprintf(&b, `<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`+"\n", points, color)
		text(right+10, y(values[len(values)-1])+labelShift, "start", color, name)
	}
	line("nats.go", "#c2410c", peer, -4)
	line("Reprise", "#1d4ed8", ours, 12)
	b.WriteString("</svg>\n")
	return b.Bytes()
}
