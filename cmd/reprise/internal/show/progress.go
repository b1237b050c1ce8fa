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
	total        uint64
	began, drawn time.Time
}

// NewProgress draws an empty bar.
func NewProgress(to io.Writer, verb string, total uint64) *Progress {
	p := &Progress{to: to, verb: verb, total: total, began: time.Now()}
	p.Set(0)
	return p
}

// Set says how much is done. It may be more than the total, which is a forecast.
func (p *Progress) Set(done uint64) {
	if done != p.total && time.Since(p.drawn) < redrawEvery {
		return
	}
	p.drawn = time.Now()
	total := max(p.total, done, 1)
	full := int(done * barWidth / total)
	line := fmt.Sprintf("%s [%s%s] %d/%d", p.verb, strings.Repeat("#", full), strings.Repeat("-", barWidth-full), done, total)
	if spent := time.Since(p.began); done > 0 && done < total && spent > time.Second {
		line += ", " + Age(spent/time.Duration(done)*time.Duration(total-done)+time.Second) + " left"
	}
	_, _ = io.WriteString(p.to, clearLine+line) // The work matters more than its bar.
}

// Clear takes the bar away.
func (p *Progress) Clear() { _, _ = io.WriteString(p.to, clearLine) }
