package jetstream_test

import (
	"errors"
	"fmt"
	"math/big"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

var (
	one        = big.NewInt(1)
	fromLeader = &jetstream.GetOptions{Leader: true}
)

func TestCounters(t *testing.T) {
	onOneAndThreeReplicas(t, "2.12.1", func(t *testing.T, d *deployment) {
		s, ctx := d.CreateStream(jetstream.StreamConfig{AllowMsgCounter: true, AllowDirect: true, AllowAtomicPublish: true}), t.Context()
		add := func(subject string, delta *big.Int, o *jetstream.PublishOptions) string {
			value, err := s.AddToCounter(ctx, subject, delta, o)
			assert.NoError(t, err)
			return value.String()
		}
		assert.Equal(t, "0", add("s.big", new(big.Int), nil))
		assert.Equal(t, "1267650600228229401496703205376", add("s.big", new(big.Int).Lsh(one, 100), nil))
		assert.Equal(t, "-1267650600228229401496703205376", add("s.big", new(big.Int).Lsh(big.NewInt(-1), 101), nil))

		values := make([]string, 20)
		var adders sync.WaitGroup
		for i := range values {
			adders.Go(func() { values[i] = add("s.hits", one, nil) })
		}
		adders.Wait()
		assert.ElementsMatch(t, numbered(20), values)
		for range 2 {
			assert.Equal(t, "21", add("s.hits", one, &jetstream.PublishOptions{ID: "once"}))
		}

		// nats.go has no call for a counter, so it goes by the header field and the body.
		theirs := d.natsGo()
		ack, err := theirs.PublishMsg(ctx, &nats.Msg{Subject: "s.hits", Header: nats.Header{"Nats-Incr": {"+9"}}})
		require.NoError(t, err)
		counter, err := s.GetCounter(ctx, "s.hits", fromLeader)
		require.NoError(t, err)
		assert.Equal(t, &jetstream.Counter{Subject: "s.hits", Value: big.NewInt(30), Increment: big.NewInt(9), Sequence: ack.Sequence, Time: counter.Time}, counter)

		_, err = s.PublishAtomic(ctx, []jetstream.OutgoingMsg{
			{Subject: "s.hits", Options: &jetstream.PublishOptions{Increment: big.NewInt(-5)}},
			{Subject: "s.moved", Options: &jetstream.PublishOptions{Increment: big.NewInt(5)}},
		})
		if errors.Is(err, jetstream.ErrUnsupported) && d.replicas == 1 && !d.Conn.ServerInfo().AtLeast(2, 15) {
			add("s.hits", big.NewInt(-5), nil) // Some older servers would break a counter in a batch.
			add("s.moved", big.NewInt(5), nil)
		} else {
			require.NoError(t, err)
		}
		d.awaitReplicas(s)
		stream, err := theirs.Stream(ctx, "S")
		require.NoError(t, err)
		raw, err := stream.GetLastMsgForSubject(ctx, "s.moved")
		require.NoError(t, err)
		assert.JSONEq(t, `{"val":"5"}`, string(raw.Data))
		assert.Equal(t, "+5", raw.Header.Get("Nats-Incr"))

		read := func(o *jetstream.GetLastMsgsOptions) (all []string) {
			counters, err := s.GetCounters(ctx, []string{"s.hits", "s.moved", "s.none"}, o)
			require.NoError(t, err)
			for _, c := range counters {
				all = append(all, fmt.Sprint(c.Subject, "=", c.Value))
			}
			return all
		}
		assert.Equal(t, []string{"s.hits=25", "s.moved=5"}, read(nil))
		assert.Equal(t, []string{"s.hits=30"}, read(&jetstream.GetLastMsgsOptions{UpTo: ack.Sequence}))

		assert.ErrorIs(t, errOf(s.GetCounter(ctx, "s.none", nil)), jetstream.ErrMsgNotFound)
		assert.ErrorIs(t, errOf(s.GetCounter(ctx, "s.*", nil)), reprise.ErrInvalidSubject)
		assert.ErrorIs(t, errOf(s.AddToCounter(ctx, "s.hits", nil, nil)), jetstream.ErrInvalidConfig)
		assert.ErrorIs(t, errOf(s.AddToCounter(ctx, "elsewhere", one, nil)), jetstream.ErrWrongStream)
	})
}

func TestACounterNamesItsSources(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f, ctx := start(t, nil), t.Context()
	total := jetstream.StreamConfig{Name: "TOTAL", AllowMsgCounter: true}
	for region, hits := range map[string]int64{"eu": 3, "us": 4} {
		s := f.CreateStream(jetstream.StreamConfig{Name: region, Subjects: []string{region + ".>"}, AllowMsgCounter: true})
		require.NoError(t, errOf(s.AddToCounter(ctx, region+".hits", big.NewInt(hits), nil)))
		total.Sources = append(total.Sources, jetstream.StreamSource{
			Name: region, SubjectTransforms: []jetstream.SubjectTransform{{Source: region + ".>", Destination: "total.>"}},
		})
	}
	sum := f.CreateStream(total)
	mirror := f.CreateStream(jetstream.StreamConfig{Name: "MIRROR", Mirror: &jetstream.StreamSource{Name: "TOTAL"}})
	for _, s := range []*jetstream.Stream{sum, mirror} {
		testkit.Await(t, "the copies", func() bool { return stateOf(t, s).Msgs == 2 })
		counter, err := s.GetCounter(ctx, "total.hits", nil)
		require.NoError(t, err)
		assert.Equal(t, big.NewInt(7), counter.Value)
		assert.Equal(t, map[string]map[string]*big.Int{"eu": {"eu.hits": big.NewInt(3)}, "us": {"us.hits": big.NewInt(4)}}, counter.Sources)
	}
}
