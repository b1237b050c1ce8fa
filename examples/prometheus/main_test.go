package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/natstest"
)

func TestTheEndpointServesTheWorkersMetrics(t *testing.T) {
	address := fmt.Sprint("127.0.0.1:", natstest.ReservePort(t))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, address, io.Discard) }()

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		response, err := http.Get("http://" + address + "/metrics")
		require.NoError(t, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		for _, line := range []string{
			`reprise_worker_attempts_total{.*reprise_outcome="acked"} [1-9]`,
			`reprise_worker_attempts_total{.*reprise_outcome="retried"} [1-9]`,
			`reprise_deadletter_letters{.*} [1-9]`,
			`reprise_consumer_backlog{.*messaging_consumer_group_name="billing".*reprise_backlog_state="unacked"} [1-9]`,
			`messaging_process_duration_seconds_count{.*} [1-9]`,
			`messaging_client_sent_messages_total{.*} [1-9]`,
			`reprise_connection_up{.*} 1`,
			`reprise_connection_reconnects_total{.*} 0`,
		} {
			assert.Regexp(t, "(?m)^"+line, string(page))
		}
	}, time.Minute, 50*time.Millisecond)
	stop()
	assert.NoError(t, <-ended)
}
