package main

import (
	"bytes"
	"fmt"
	"math"
)

// A series is one line of the chart, with a p99 for each rate from the first.
type series struct {
	name, color string
	p99         []float64
}

// add appends the p99 of a flow, unless the flow has not run.
func (s *series) add(out outcome) {
	if out.lateness != nil {
		s.p99 = append(s.p99, out.p99())
	}
}

// drawChart returns an SVG of p99 lateness in milliseconds against NAK rate, on logarithmic axes.
func drawChart(rates []int, lines ...series) []byte {
	const left, right, top, bottom, decades = 80.0, 680.0, 60.0, 340.0, 4
	x := func(rate int) float64 {
		return left + (right-left)*math.Log(float64(rate)/float64(rates[0]))/math.Log(float64(rates[len(rates)-1])/float64(rates[0]))
	}
	y := func(ms float64) float64 { return bottom - (bottom-top)*min(math.Log10(max(ms, 1)), decades)/decades }
	var b bytes.Buffer
	text := func(x, y float64, anchor, color, s string) {
		fmt.Fprintf(&b, `<text x="%.1f" y="%.1f" text-anchor="%s" fill="%s">%s</text>`+"\n", x, y, anchor, color, s)
	}
	b.WriteString(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 460" font-family="sans-serif" font-size="13">` + "\n")
	b.WriteString(`<rect width="720" height="460" fill="white"/>` + "\n")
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
	for n, line := range lines {
		dot := func(x, y float64) {
			fmt.Fprintf(&b, `<circle cx="%.1f" cy="%.1f" r="3.5" fill="%s"/>`+"\n", x, y, line.color)
		}
		points := ""
		for i, v := range line.p99 {
			points += fmt.Sprintf("%.1f,%.1f ", x(rates[i]), y(v))
			dot(x(rates[i]), y(v))
		}
		fmt.Fprintf(&b, `<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`+"\n", points, line.color)
		legend := bottom + 70 + 18*float64(n)
		dot(left, legend-4)
		text(left+10, legend, "start", line.color, line.name)
	}
	b.WriteString("</svg>\n")
	return b.Bytes()
}
