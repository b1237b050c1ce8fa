package natstest

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

const logLimit = 64 << 10

// logTail keeps the end of a server's log.
type logTail struct {
	mu      sync.Mutex
	text    []byte
	dropped int64
}

func (l *logTail) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, b...)
	if excess := len(l.text) - logLimit; excess > logLimit {
		l.text = append(l.text[:0], l.text[excess:]...)
		l.dropped += int64(excess)
	}
	return len(b), nil
}

// mark returns the present end of the log, for since.
func (l *logTail) mark() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dropped + int64(len(l.text))
}

func (l *logTail) since(mark int64) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text[max(mark-l.dropped, 0):])
}

// logger is the logger of an embedded server. It also keeps the first fatal message, because after
// one the server abandons its start without returning an error.
type logger struct {
	tail  *logTail
	fatal chan string
}

func (l logger) Noticef(format string, args ...any) { l.printf("INF", format, args...) }
func (l logger) Warnf(format string, args ...any)   { l.printf("WRN", format, args...) }
func (l logger) Errorf(format string, args ...any)  { l.printf("ERR", format, args...) }
func (l logger) Debugf(format string, args ...any)  { l.printf("DBG", format, args...) }
func (l logger) Tracef(format string, args ...any)  { l.printf("TRC", format, args...) }

func (l logger) Fatalf(format string, args ...any) {
	l.printf("FTL", format, args...)
	select {
	case l.fatal <- fmt.Sprintf(format, args...):
	default:
	}
}

func (l logger) printf(level, format string, args ...any) {
	_, _ = fmt.Fprintf(l.tail, "%s [%s] %s\n", time.Now().Format("15:04:05.000000"), level, fmt.Sprintf(format, args...))
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(len(lines)-n, 0):], "\n")
}
