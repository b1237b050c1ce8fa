package worker

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

func TestWhichWritesToAShelfAreRepeated(t *testing.T) {
	copyFinished := fmt.Errorf("get a message: %w", jetstream.ErrMsgNotFound)
	for name, tc := range map[string]struct {
		lease time.Duration
		// results are those of the writes in turn, and the last one repeats.
		results []error
		want    error
		writes  int
	}{
		"another copy is finished meanwhile": {time.Hour, []error{copyFinished, nil}, nil, 2},
		"an election":                        {time.Hour, []error{jetstream.ErrNoLeader, nil}, nil, 2},
		"a full stream":                      {time.Hour, []error{retrystore.ErrNoRoom, nil}, retrystore.ErrNoRoom, 1},
		"a lost shelf":                       {0, []error{copyFinished, nil}, copyFinished, 1},
		"an outage":                          {time.Hour, []error{jetstream.ErrNoLeader}, jetstream.ErrNoLeader, 1 + int(electionTime/startPause)},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &shelf{run: offlineRun(t)}
			s.until.Store(int64(s.run.clock.Now().Add(tc.lease)))
			var writes int
			err := s.repeatWrite(t.Context(), func() error {
				writes++
				return tc.results[min(writes, len(tc.results))-1]
			})
			assert.Equal(t, tc.want, err, name)
			assert.Equal(t, tc.writes, writes, name)
		})
	}
}
