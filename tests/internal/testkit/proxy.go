package testkit

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Proxy stands between clients and one server. It records a frame before the
// server gets its last byte, so after a Flush the record is complete. A server of a
// cluster tells clients of its peers, which they can then reach without the proxy.
type Proxy struct {
	listener
	target  string
	records bool

	mu       sync.Mutex
	frames   []Frame
	pongs    int
	cuts     map[int]context.CancelFunc
	resumed  chan struct{} // Not nil during a stall.
	refusing bool
	attempts int
	lag      time.Duration
	tearing  map[Direction]bool
	torn     int
}

// Direction is one of the two ways through a proxy.
type Direction bool

// The directions.
const (
	ToServer Direction = true
	ToClient Direction = false
)

// NewProxy starts a proxy to target, a server's address or URL, until the test ends.
// With a ws:// URL both sides are WebSockets, and the proxy works on the bytes in their messages.
func NewProxy(tb testing.TB, target string) *Proxy {
	tb.Helper()
	return newProxy(tb, target, true)
}

// NewRelay is NewProxy without the record, for traffic that would fill the memory.
func NewRelay(tb testing.TB, target string) *Proxy {
	tb.Helper()
	return newProxy(tb, target, false)
}

func newProxy(tb testing.TB, target string, records bool) *Proxy {
	tb.Helper()
	transport := Transport(strings.HasPrefix(target, WebSocket.Scheme()))
	p := &Proxy{
		target: strings.TrimPrefix(target, transport.Scheme()), records: records,
		cuts: map[int]context.CancelFunc{}, tearing: map[Direction]bool{},
	}
	p.listener = listen(tb, transport, func(ctx context.Context, client net.Conn, link int) { p.serve(ctx, transport, client, link) })
	return p
}

// Frames returns the clients' frames so far, in order. TLS links add none. PONGs are
// left out, since a server asks for one at any moment.
func (p *Proxy) Frames() []Frame {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.frames)
}

// Pongs returns how many PONGs the clients have sent.
func (p *Proxy) Pongs() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pongs
}

// Acks returns those of the frames that are JetStream acks.
func (p *Proxy) Acks() []Frame {
	return slices.DeleteFunc(p.Frames(), func(f Frame) bool { return !f.IsAck() })
}

// AckBodies returns the payloads of the acks, such as "+ACK" and "-NAK".
func (p *Proxy) AckBodies() []string {
	var bodies []string
	for _, f := range p.Acks() {
		bodies = append(bodies, f.Data)
	}
	return bodies
}

// Attempts returns how many connections clients have opened, refused ones included.
func (p *Proxy) Attempts() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.attempts
}

// Cut closes the open links. What a stall held back is lost.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cut := range p.cuts {
		cut()
	}
}

// Stall stops the traffic of all links, present and future, both ways, until Resume.
// Frames that it holds back are not in the record yet.
func (p *Proxy) Stall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resumed == nil {
		p.resumed = make(chan struct{})
	}
}

// Refuse closes new links as they arrive, until Resume. With Cut after it, it is an outage.
func (p *Proxy) Refuse() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = true
}

// Slow holds each read of all links, present and future, for lag, until Resume.
func (p *Proxy) Slow(lag time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lag = lag
}

// Tear cuts the next link that carries bytes in that direction, in the middle of a frame.
func (p *Proxy) Tear(d Direction) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tearing[d] = true
}

// Torn returns how many links Tear has cut.
func (p *Proxy) Torn() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.torn
}

// Resume ends a stall, a refusal and a slowing, and calls off a tear that has yet to happen.
func (p *Proxy) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resumed != nil {
		close(p.resumed)
	}
	p.resumed, p.refusing, p.lag = nil, false, 0
	clear(p.tearing)
}

func (p *Proxy) serve(ctx context.Context, transport Transport, client net.Conn, link int) {
	ctx, cut := context.WithCancel(ctx)
	defer cut()
	if !p.admit(link, cut) {
		return
	}
	defer p.forget(link)
	server, err := transport.dial(ctx, p.target)
	if err != nil {
		return
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		defer cut()
		in := &gate{link: ctx, proxy: p, from: server, way: ToClient}
		if _, err := io.Copy(client, in); err != nil {
			// The client has gone, but the server has yet to read its last frames.
			_, _ = io.Copy(io.Discard, in)
		}
	})
	wg.Go(func() {
		p.forward(server, &gate{link: ctx, proxy: p, from: client, way: ToServer}, link)
		// A full close could reset the link before the server has read everything.
		_ = tcpUnder(server).CloseWrite()
	})
	<-ctx.Done()
	_ = client.Close()
	_ = server.Close()
	wg.Wait()
}

func (p *Proxy) admit(link int, cut context.CancelFunc) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.attempts++
	if !p.refusing {
		p.cuts[link] = cut
	}
	return !p.refusing
}

func (p *Proxy) forget(link int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.cuts, link)
}

// forward passes on each read only when the next is due. By then the frames that
// it completed are in the record, and the server still gets the client's own bytes.
func (p *Proxy) forward(server io.Writer, client io.Reader, link int) {
	const tlsHandshake = 0x16
	r := bufio.NewReaderSize(&lateTee{from: client, to: server}, 32<<10)
	if first, err := r.Peek(1); err == nil && p.records && first[0] != tlsHandshake {
		for f, err := readFrame(r, link); err == nil; f, err = readFrame(r, link) {
			p.mu.Lock()
			if f.Op == "PONG" {
				p.pongs++
			} else {
				p.frames = append(p.frames, f)
			}
			p.mu.Unlock()
		}
	}
	_, _ = io.Copy(io.Discard, r)
}

// lateTee is an [io.TeeReader] that is one read behind.
type lateTee struct {
	from io.Reader
	to   io.Writer
	held []byte
}

func (t *lateTee) Read(b []byte) (int, error) {
	if _, err := t.to.Write(t.held); err != nil {
		return 0, err
	}
	n, err := t.from.Read(b)
	t.held = append(t.held[:0], b[:n]...)
	return n, err
}

// gate is a reader that applies the proxy's faults to what it has read.
type gate struct {
	link  context.Context
	proxy *Proxy
	from  io.Reader
	way   Direction
	torn  bool
}

func (g *gate) Read(b []byte) (int, error) {
	if g.torn {
		return 0, io.ErrUnexpectedEOF
	}
	n, err := g.from.Read(b)
	p := g.proxy
	p.mu.Lock()
	resumed, lag := p.resumed, p.lag
	if p.tearing[g.way] {
		// Every frame ends in a line feed, so a piece that does not is an unfinished frame.
		if piece := bytes.TrimRight(b[:n/2], "\n"); len(piece) > 0 {
			n, g.torn, p.tearing[g.way] = len(piece), true, false
			p.torn++
		}
	}
	p.mu.Unlock()
	if resumed != nil {
		select {
		case <-resumed:
		case <-g.link.Done():
		}
	}
	if lag > 0 {
		select {
		case <-time.After(lag):
		case <-g.link.Done():
		}
	}
	if cut := g.link.Err(); cut != nil {
		return 0, cut
	}
	return n, err
}
