package testkit

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Skew is a relay behind which a server's clock seems to be wrong. It shifts the times
// in API replies, ack subjects and the server's header fields, and shifts those of
// schedules back on their way in.
type Skew struct{ listener }

const wholeSeconds = `(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)`

var (
	replyTime    = regexp.MustCompile(`"(?:ts|time|created|first_ts|last_ts|last_active)":"` + wholeSeconds)
	headerTime   = regexp.MustCompile(`(?:Nats-Schedule: @at|Nats-Time-Stamp:) ` + wholeSeconds)
	storedHeader = regexp.MustCompile(`"hdrs":"([^"]*)`)
	ackTime      = regexp.MustCompile(`\$JS\.ACK\.\S+\.(\d{19})\.\d+ `)
)

// NewSkew starts a relay to target, a server's address or URL, until the test ends. The
// server seems to be ahead by so many whole seconds, or behind if they are negative.
func NewSkew(tb testing.TB, target string, ahead time.Duration) *Skew {
	tb.Helper()
	return &Skew{listen(tb, TCP, func(ctx context.Context, client net.Conn, _ int) {
		server, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(target, "nats://"))
		if err != nil {
			return
		}
		var wg sync.WaitGroup
		wg.Go(func() { shiftFrames(client, server, ahead) })
		shiftFrames(server, client, -ahead)
		wg.Wait()
	})}
}

// shiftFrames closes both links when either breaks.
func shiftFrames(to, from net.Conn, by time.Duration) {
	defer to.Close()
	defer from.Close()
	for r := bufio.NewReader(from); ; {
		frame, err := r.ReadBytes('\n')
		if err != nil {
			return
		}
		if words := strings.Fields(string(frame)); len(words) > 2 && (strings.HasSuffix(words[0], "MSG") || strings.HasSuffix(words[0], "PUB")) {
			size, _ := strconv.Atoi(words[len(words)-1])
			body := make([]byte, size+2)
			if _, err := io.ReadFull(r, body); err != nil {
				return
			}
			frame = append(frame, body...)
			shiftTimes(frame, by)
		}
		if _, err := to.Write(frame); err != nil {
			return
		}
	}
}

// shiftTimes works in place: a shift by whole seconds changes the length of no time.
func shiftTimes(frame []byte, by time.Duration) {
	const layout = "2006-01-02T15:04:05"
	for _, pattern := range []*regexp.Regexp{replyTime, headerTime} {
		for _, match := range pattern.FindAllSubmatch(frame, -1) {
			if at, err := time.Parse(layout, string(match[1])); err == nil && at.Year() > 1 {
				copy(match[1], at.Add(by).Format(layout))
			}
		}
	}
	for _, match := range storedHeader.FindAllSubmatch(frame, -1) {
		if header, err := base64.StdEncoding.AppendDecode(nil, match[1]); err == nil {
			shiftTimes(header, by)
			base64.StdEncoding.Encode(match[1], header)
		}
	}
	line, _, _ := bytes.Cut(frame, []byte("\n"))
	if match := ackTime.FindSubmatch(line); match != nil {
		if ns, err := strconv.ParseInt(string(match[1]), 10, 64); err == nil {
			copy(match[1], strconv.FormatInt(ns+int64(by), 10))
		}
	}
}
