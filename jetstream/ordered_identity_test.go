package jetstream

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestStreamIdentity(t *testing.T) {
	t.Parallel()
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	info := func(level string, created int64, firstSeq uint64, firstTime int64) *StreamInfo {
		return &StreamInfo{
			Config: StreamConfig{Metadata: map[string]string{"_nats.level": level}}, Created: at(created), Timestamp: at(20),
			State: StreamState{Msgs: 1, FirstSeq: firstSeq, FirstTime: at(firstTime), LastSeq: firstSeq, LastTime: at(firstTime)},
		}
	}
	for name, c := range map[string]struct {
		level    string
		now      *StreamInfo
		replaced bool
	}{
		"unchanged":                          {"5", info("5", 1, 3, 10), false},
		"the last message read is the first": {"5", info("5", 1, 4, 30), false},
		"all known messages are gone":        {"5", info("5", 1, 5, 50), false},
		"created anew":                       {"5", info("5", 40, 5, 50), true},
		"started over in memory":             {"5", info("5", 1, 4, 50), true},
		"an old server's time has moved":     {"", info("", 40, 3, 10), false},
		"an old server was upgraded":         {"", info("5", 40, 3, 10), false},
		"created anew on an old server":      {"", info("", 40, 1, 50), true},
	} {
		id := identityOf(info(c.level, 1, 3, 10))
		id.note(4, at(30))
		assert.Equal(t, c.replaced, id.isReplacedBy(c.now), name)
	}
}
