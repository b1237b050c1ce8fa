package worker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/receive"
)

func TestOrderedBatchEndsBeforeAMessageWhoseLeaseHasLapsed(t *testing.T) {
	for ordered, want := range map[bool][]string{true: {"a"}, false: {"a", "b"}} {
		r, s := offlineRun(t), &slot{ctx: t.Context()}
		r.keys.Ordered = ordered
		for _, subject := range []string{"a", "lapsed", "b"} {
			lease := map[bool]time.Duration{true: 0, false: time.Hour}[subject == "lapsed"]
			relay := acking.NewRelay(nil, nil, 0, acking.Settings{}, &acking.Limits{Leases: []time.Duration{lease}})
			s.batch = append(s.batch, job{Msg: work{feed: new(feed), delivery: receive.Wrap(relay.Acker(), subject, "$JS.ACK.S.C.1.1.1.1.0", "", nil)}})
		}
		var called []string
		for _, a := range r.admitBatch(s) {
			called = append(called, a.view.Subject())
		}
		assert.Equal(t, want, called)
		assert.Equal(t, ordered, s.attempts[2].end.how == endNotCalled)
	}
}
