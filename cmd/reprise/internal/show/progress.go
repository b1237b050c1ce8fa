package show

import (
	"fmt"
	"io"
	"time"

	"github.com/jedib0t/go-pretty/v6/progress"
	"github.com/jedib0t/go-pretty/v6/text"
)

const (
	barWidth    = 26
	redrawEvery = 100 * time.Millisecond
)

// Progress is a bar at the foot of a terminal. Nothing else may write there until Clear.
type Progress struct {
	to      io.Writer
	writer  progress.Progress
	tracker progress.Tracker
	ended   chan struct{}
}

// NewProgress starts a bar, which is cut to a width unless that is 0. Clear must end it.
func NewProgress(to io.Writer, width int, verb string, total int) *Progress {
	p := &Progress{to: to, ended: make(chan struct{})}
	p.tracker.Message, p.tracker.Total, p.tracker.AutoStopDisabled = verb, int64(total), true
	p.tracker.Units.Formatter = func(done int64) string { return fmt.Sprintf("%d/%d", done, max(done, int64(total))) }

	style := progress.StyleDefault
	style.Chars.Unfinished = "-"
	style.Options.Separator, style.Options.ETAString, style.Options.TimeInProgressPrecision = "", "left", time.Second
	style.Visibility = progress.StyleVisibility{Tracker: true, Value: true, Time: true, ETA: true}
	p.writer.SetStyle(style)
	p.writer.SetOutputWriter(struct{ io.Writer }{to}) // Given a file, it would keep asking the terminal for its size.
	p.writer.SetTerminalWidth(width)
	p.writer.SetTrackerLength(barWidth)
	p.writer.SetTrackerPosition(progress.PositionRight)
	p.writer.SetUpdateFrequency(redrawEvery)
	p.writer.AppendTracker(&p.tracker)
	go func() {
		defer close(p.ended)
		p.writer.Render()
	}()
	return p
}

// Step counts one more item as done. The count may exceed the total, which is only an estimate.
func (p *Progress) Step() { p.tracker.Increment(1) }

// Clear takes the bar away, and returns when nothing is left running.
func (p *Progress) Clear() {
	for {
		p.writer.Stop() // It does nothing if Render has not begun yet, so it may have to be repeated.
		select {
		case <-p.ended:
			// The first erasure is for the "^C" of an interrupt. A failure to erase is not worth an
			// error.
			erase := text.EraseLine.Sprint()
			_, _ = io.WriteString(p.to, "\r"+erase+text.CursorUp.Sprint()+erase)
			return
		case <-time.After(time.Millisecond):
		}
	}
}
