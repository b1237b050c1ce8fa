package slab

import (
	"bytes"
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-go/reprise/internal/wire"
)

func frame(subject, reply, header, data string) *wire.Frame {
	return &wire.Frame{Subject: []byte(subject), Reply: []byte(reply), Body: []byte(header + data), HeaderSize: len(header)}
}

type parts struct {
	Subject, Reply, Header string
	Data                   []byte
}

func cut(s *Slab[parts], f *wire.Frame) *parts {
	m, text, data := s.Cut(f)
	m.Subject, m.Reply, m.Header = text.Split(f)
	m.Data = data
	return m
}

func TestNoMessageCanChangeAnother(t *testing.T) {
	t.Parallel()
	sizes := rapid.OneOf(rapid.IntRange(0, 200), rapid.IntRange(MaxShared-30, MaxShared+30), rapid.IntRange(0, 2*Size))
	rapid.Check(t, func(t *rapid.T) {
		var s Slab[parts]
		var got, want []*parts
		for i, size := range rapid.SliceOfN(sizes, 1, 80).Draw(t, "sizes") {
			text := func(offset, n int) string { return strings.Repeat(string(rune('0'+(4*i+offset)%75)), n) }
			header := rapid.IntRange(0, size).Draw(t, "header")
			w := &parts{text(0, 1+i%9), text(1, i%5), text(2, header), []byte(text(3, size-header))}
			f := frame(w.Subject, w.Reply, w.Header, string(w.Data))
			f.Owned = rapid.Bool().Draw(t, "owned")

			m, copied, data := s.Cut(f)
			require.Zero(t, *m)
			require.Equal(t, len(data), cap(data), "an append must not reach a neighbour")
			m.Subject, m.Reply, m.Header = copied.Split(f)
			m.Data = data
			got, want = append(got, m), append(want, w)

			// The parser reuses what it lent.
			clear(f.Subject)
			clear(f.Reply)
			if !f.Owned {
				clear(f.Body)
			}
		}
		for i, m := range got {
			require.True(t, bytes.Equal(want[i].Data, m.Data), "data of message %d", i)
			clear(m.Data)
			m.Data, want[i].Data = nil, nil
		}
		require.Equal(t, want, got)
	})
}

func TestAllocations(t *testing.T) {
	var s Slab[parts]
	small := frame("orders.new", "$JS.ACK.ORDERS.billing.1.1000.1000.1700000000123456789.0", "", strings.Repeat("x", 128))
	assert.LessOrEqual(t, testing.AllocsPerRun(10, func() {
		for range 1000 {
			cut(&s, small)
		}
	}), 1000.0/15)

	assert.InDelta(t, 1, testing.AllocsPerRun(10, func() { Alone(small) }), 0)

	large := frame("a", "", "", strings.Repeat("x", 2*MaxShared))
	large.Owned = true
	_, data := Alone(large)
	assert.Same(t, &large.Body[0], &data[0], "a body that the frame owns is not copied")
}

func TestAKeptMessagePinsLittle(t *testing.T) {
	t.Parallel()
	var s Slab[parts]
	var kept *parts
	var payloads []weak.Pointer[byte]
	sizes := []int{100, 1000, 20, 4 * MaxShared, MaxShared - 1}
	for i := range 500 {
		m := cut(&s, frame("a", "", "", strings.Repeat("x", sizes[i%len(sizes)])))
		payloads = append(payloads, weak.Make(&m.Data[0]))
		if i == 250 {
			kept = m
		}
	}
	s = Slab[parts]{}
	runtime.GC()

	alive := 0
	for i, p := range payloads {
		if p.Value() != nil {
			alive += sizes[i%len(sizes)]
		}
	}
	assert.GreaterOrEqual(t, alive, len(kept.Data))
	assert.LessOrEqual(t, alive, Size)
	runtime.KeepAlive(kept)
}
