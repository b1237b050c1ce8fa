package acking

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-go/reprise/ack"
)

var allKinds = []ack.Kind{ack.Ack, ack.Nak, ack.Term, ack.Progress}

func TestGuardOverAnyOrderOfEvents(t *testing.T) {
	t.Parallel()
	errSend := errors.New("the send failed")
	rapid.Check(t, func(t *rapid.T) {
		var g guard
		// standing: a final ack has gone and was not retracted. everFinal: one may have arrived.
		var standing, everFinal, revoked, tried bool
		t.Repeat(map[string]func(*rapid.T){
			"ack": func(t *rapid.T) {
				kind := rapid.SampledFrom(allKinds).Draw(t, "kind")
				outcome := rapid.SampledFrom([]error{nil, errSend}).Draw(t, "outcome")
				called := false
				err := g.do(kind, func() error {
					called = true
					return outcome
				})

				want, wantCall := outcome, false
				switch {
				case standing:
					want = ack.ErrAlreadyAcked
				case revoked:
					want = ack.ErrLeaseLost
				case everFinal && kind == ack.Progress:
					want = ack.ErrAlreadyAcked
				default:
					wantCall = true
				}
				require.ErrorIs(t, err, want)
				require.Equal(t, wantCall, called)
				tried = tried || called && kind.Final()
				if err == nil && kind != ack.Progress {
					standing, everFinal = true, true
				}
			},
			"retract": func(*rapid.T) {
				g.retract()
				standing = false
			},
			"revoke": func(*rapid.T) {
				g.revoke()
				revoked = true
			},
			"next delivery": func(*rapid.T) {
				g, standing, everFinal, revoked, tried = guard{}, false, false, false, false
			},
			"": func(t *rapid.T) {
				require.Equal(t, standing, g.acked())
				require.Equal(t, tried || revoked, g.finished())
			},
		})
	})
}

func TestRetractDoesNotUndoARevoke(t *testing.T) {
	t.Parallel()
	var g guard
	send := func() error { return nil }
	require.NoError(t, g.do(ack.Nak, send))
	g.revoke()
	require.True(t, g.acked())
	g.retract()
	require.ErrorIs(t, g.do(ack.Nak, send), ack.ErrLeaseLost)
}

func TestOneOfRacingFinalAcksWinsAndNothingFollowsIt(t *testing.T) {
	t.Parallel()
	for range 100 {
		var (
			g    guard
			wg   sync.WaitGroup
			sent []ack.Kind // The guard is its only lock.
		)
		for _, kind := range slices.Concat(allKinds, allKinds) {
			wg.Go(func() {
				_ = g.do(kind, func() error {
					runtime.Gosched()
					sent = append(sent, kind)
					return nil
				})
			})
		}
		wg.Wait()
		require.Equal(t, len(sent)-1, slices.IndexFunc(sent, ack.Kind.Final), "%v", sent)
	}
}
