//go:build unix

package faults_test

import (
	"cmp"
	"context"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// runPeer is a worker as users of nats.go write one. It does not pace its NAKs, knows of
// no retry stream, and gives nothing up.
func runPeer(ctx context.Context, urls string, of *workload) error {
	nc, err := nats.Connect(urls, nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := natsjs.New(nc)
	if err != nil {
		return err
	}
	var consumer natsjs.Consumer
	err = testkit.Poll(patience, func() (err error) {
		if consumer, err = js.Consumer(ctx, streamName, of.name); ctx.Err() != nil {
			return nil
		}
		return err
	})
	if err != nil || ctx.Err() != nil {
		return err
	}
	loop, err := consumer.Consume(handleAsPeer, natsjs.PullMaxMessages(16), natsjs.PullExpiry(2*time.Second))
	if err != nil {
		return err
	}
	defer loop.Stop()
	<-ctx.Done()
	return nil
}

// handleAsPeer leaves a message that it cannot read or ack to the end of its lease.
func handleAsPeer(m natsjs.Msg) {
	j, damaged := parseJob(m.Data())
	metadata, err := m.Metadata()
	if damaged != nil || err != nil {
		return
	}
	if c := j.perform(call{N: int(metadata.NumDelivered), ByPeer: true, Start: now()}); c.Result == handled {
		_ = m.Ack()
	} else {
		_ = m.NakWithDelay(cmp.Or(c.Delay, shortDelay))
	}
}
