package worker_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// The subjects are those of docs/worker.md and docs/dead-letters.md, less the optional ones.
func TestAnotherAccountWorksThroughTheDocumentedImports(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	var imports []string
	for _, subject := range []string{"$JS.ACK.>", retries.Subjects(), "$REPRISE.DEAD.S.>"} {
		imports = append(imports, fmt.Sprintf(`{service: {account: OWNER, subject: %q}}`, subject))
	}
	for endpoint := range strings.FieldsSeq(strings.NewReplacer("<R>", retries.Name(), "<D>", "REPRISE_DEAD_S").Replace(`
		CONSUMER.INFO.S.C CONSUMER.MSG.NEXT.S.C INFO STREAM.INFO.S STREAM.*.<R> STREAM.MSG.GET.<R>
		CONSUMER.INFO.<R>.due CONSUMER.CREATE.<R>.due.> CONSUMER.MSG.NEXT.<R>.due STREAM.INFO.<D> STREAM.CREATE.<D> STREAM.MSG.GET.<D>`)) {
		imports = append(imports, fmt.Sprintf(`{service: {account: OWNER, subject: "$JS.API.%s"}, to: "owner.%[1]s"}`, endpoint))
	}
	server := natstest.Start(t, &natstest.Config{Text: `jetstream {domain: hub}
		accounts {
			OWNER {jetstream: enabled, users: [{user: owner, password: p}],
				exports: [{service: "$JS.API.>", response_type: stream}, {service: "$JS.ACK.>"}, {service: "$REPRISE.>"}]}
			GUEST {users: [{user: guest, password: p}], imports: [` + strings.Join(imports, ", ") + "]}}"})
	f := startOn(t, "owner:p@"+server.Addr(), setup{})
	guest := open(testkit.Connect(t, "guest:p@"+server.Addr(), nil, &jetstream.Config{APIPrefix: "owner"}))
	f.publish("job")
	w := guest.run(worker.Config{ParkAfter: time.Millisecond, Backoff: ack.Schedule{moment}, MaxAttempts: 2, DeadLetter: guest.queue()}, fail)
	assert.Equal(t, []worker.Outcome{worker.Parked, worker.DeadLettered}, outcomes(w.awaitResults(2)))
	assert.Empty(t, w.problems.list())
}
