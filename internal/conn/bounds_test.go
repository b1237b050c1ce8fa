package conn

import (
	"maps"
	"math"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/internal/wire"
)

func TestAServersMaxPayloadCannotLiftTheOutboxBound(t *testing.T) {
	c := new(Conn)
	c.info.Store(&wire.Info{MaxPayload: math.MaxInt64})
	c.out.frames = make([]byte, reservedRoom+wire.MaxBody)
	assert.True(t, c.reservedRoomFull())
	c.out.frames = c.out.frames[1:]
	assert.False(t, c.reservedRoomFull())
}

func TestTheRequestTableShrinksOnceEmpty(t *testing.T) {
	const burst = 50_000
	liveHeap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	var table requestTable
	for id := range uint64(burst) {
		table.add(id, pendingRequest{new(Call), "a"}, Lasting)
	}
	table.shrink()
	assert.Len(t, maps.Collect(table.pending.all()), burst)

	table.takeAll()
	before := liveHeap()
	table.shrink()
	assert.Greater(t, before-liveHeap(), int64(burst/pageSize*8))
	runtime.KeepAlive(&table)
}
