package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
)

func TestAMistypedConsumerIsAnErrorThatNamesTheOthers(t *testing.T) {
	t.Parallel()
	s, _ := newGraveyard(t)
	for _, command := range []string{
		"backlog ORDERS biling", "doctor ORDERS biling", "dlq list ORDERS -c biling", "dlq summary ORDERS -c biling",
		"dlq replay ORDERS -c biling", "dlq purge ORDERS -c biling --yes", "retries list ORDERS biling", "retries summary ORDERS biling",
		"retries show ORDERS biling 1", "retries now ORDERS biling", "retries cancel ORDERS biling --yes",
		"keys list ORDERS biling", "keys pause ORDERS biling acme", "keys resume ORDERS biling acme",
	} {
		assert.Equal(t, "reprise: consumer not found: \"biling\" on \"ORDERS\"\nORDERS has 2 consumers: billing, shipping.\n",
			s.fails(1, strings.Fields(command)...), command)
	}

	require.NoError(t, s.js.DeleteConsumer(t.Context(), "ORDERS", "shipping"))
	assert.Equal(t, []string{"d"}, s.letters("-c", "shipping"))
	assert.Equal(t, "Purged 1 dead letter of ORDERS.\n", s.ok("dlq", "purge", "ORDERS", "-c", "shipping", "--yes"))

	var names []string
	for i := range 30 {
		names = append(names, fmt.Sprintf("zone%02d", i))
		s.consumer(jetstream.ConsumerConfig{Durable: names[i], MemoryStorage: true})
	}
	assert.Contains(t, s.fails(1, "backlog", "ORDERS", "Zone15"), "ORDERS has 31 consumers, among them: "+strings.Join(names[5:25], ", ")+".")
}

func TestAUserWhoMayNotReadConsumersStillWorksOnLetters(t *testing.T) {
	t.Parallel()
	allowed := fmt.Sprintf(`"$JS.API.STREAM.INFO.%[1]s", "$JS.API.STREAM.MSG.GET.%[1]s", "$JS.API.STREAM.MSG.DELETE.%[1]s",
		"$JS.API.STREAM.PURGE.%[1]s", "$REPRISE.RETRY.ORDERS.>", "$JS.API.STREAM.INFO.%[2]s"`, "REPRISE_DEAD_ORDERS", billingRetries)
	s := shopOn(newOperator(t, fmt.Sprintf(`no_auth_user: app
		authorization { users: [{user: app, password: a},
			{user: letters, password: p, permissions: {publish: [%s]}},
			{user: lister, password: p, permissions: {publish: [%[1]s, "$JS.API.CONSUMER.NAMES.ORDERS"]}}] }`, allowed)), 1)
	billing := s.consumer(jetstream.ConsumerConfig{Durable: "billing"})
	s.publish("orders.new", "paid")
	s.work(billing, worker.Config{}, 1, nil)
	for _, body := range []string{"a", "b", "c"} {
		s.bury(billing, msg.Msg{Subject: "orders.new", Data: []byte(body)}, "timeout")
	}

	s.vars["NATS_USER"], s.vars["NATS_PASSWORD"] = "letters", "p"
	assert.Equal(t, []string{"a", "b", "c"}, s.letters("-c", "billing"))
	assert.Contains(t, s.ok("dlq", "replay", "ORDERS", "-c", "billing", "--id", "1"), "Replayed 1 ")
	assert.Contains(t, s.ok("dlq", "purge", "ORDERS", "-c", "billing", "--yes"), "Purged 2 ")
	assert.Equal(t, result{0, "", "No dead letter of ORDERS matches.\n"}, s.run("dlq", "list", "ORDERS", "-c", "billing"))

	s.vars["NATS_USER"] = "lister"
	assert.Empty(t, s.letters("-c", "billing"))
	assert.Contains(t, s.fails(1, "dlq", "list", "ORDERS", "-c", "biling"), "ORDERS has 1 consumer: billing.")
}
