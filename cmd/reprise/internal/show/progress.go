package show

import (
	"fmt"
	"io"
	"strings"
	"time"
)

const (
	barWidth    = 24
	redrawEvery = 100 * time.Millisecond
	clearLine   = "\r\x1b[K"
)

// Progress is a bar on the last line of a terminal.
type Progress struct {
	to           io.Writer
	verb         string
	done, total  uint64
	began, drawn time.Time
}

// NewProgress draws an empty bar.
func NewProgress(to io.Writer, verb string, total uint64) *Progress {
	p := &Progress{to: to, verb: verb, total: total, began: time.Now()}
	p.draw()
	return p
}

// Step counts one more as done. That may pass the total, which is a forecast.
func (p *Progress) Step() {
	if p.done++; p.done == p.total || time.Since(p.drawn) >= redrawEvery {
		p.draw()
	}
}

func (p *Progress) draw() {
	p.drawn = time.Now()
	done, total := p.done, max(p.total, p.done)
	full := int(done * barWidth / max(total, 1))
	line := fmt.Sprintf("%s [%s%s] %d/%d", p.verb, strings.Repeat("#", full), strings.Repeat("-", barWidth-full), done, total)
	if spent := time.Since(p.began); done > 0 && done < total && spent > time.Second {
		line += ", " + Age(spent/time.Duration(done)*time.Duration(total-done)+time.Second) + " left"
	}
	_, _ = io.WriteString(p.to, clearLine+line) // The work matters more than its bar.
}

// Clear takes the bar away.
func (p *Progress) Clear() { _, _ = io.WriteString(p.to, clearLine) }
