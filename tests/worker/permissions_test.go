package worker_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
)

func userWith(name string, subjects ...string) string {
	return fmt.Sprintf(`{user: %s, password: p, permissions: {publish: ["%s"], subscribe: "_INBOX.>"}}`, name, strings.Join(subjects, `", "`))
}

// workerPermissions are those of a worker with a retry stream, as the first release has documented them.
func workerPermissions() []string {
	name := retries.Name()
	return []string{
		"$JS.API.CONSUMER.INFO.S.C", "$JS.API.CONSUMER.MSG.NEXT.S.C", "$JS.ACK.>",
		"$REPRISE.RETRY.S.C.>", "$JS.API.INFO", "$JS.API.STREAM.INFO.S", "$JS.API.STREAM.*." + name, "$JS.API.STREAM.MSG.GET." + name,
		"$JS.API.CONSUMER.INFO." + name + ".due", "$JS.API.CONSUMER.CREATE." + name + ".due.>", "$JS.API.CONSUMER.MSG.NEXT." + name + ".due",
	}
}

// Operators have granted these lists, so no release may need more for the same work.
func TestGrantedPermissionsStayEnough(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const letters = "REPRISE_DEAD_S"
	name := retries.Name()
	reading := []string{"$JS.API.STREAM.INFO." + letters, "$JS.API.STREAM.MSG.GET." + letters, "$JS.API.STREAM.PURGE." + letters}
	user := func(name string, subjects ...string) string { return userWith(name, append(subjects, reading...)...) }
	users := strings.Join([]string{
		"{user: admin, password: p}",
		user("worker", append(workerPermissions(), "$JS.API.STREAM.CREATE."+letters, "$REPRISE.DEAD.S.>")...),
		user("replayer", "$JS.API.STREAM.MSG.DELETE."+letters, "$REPRISE.RETRY.S.>", "$JS.API.STREAM.INFO."+name, "$JS.API.STREAM.PURGE."+name),
		user("republisher", "$JS.API.STREAM.MSG.DELETE."+letters, "s.>", "$JS.API.STREAM.NAMES"),
	}, ", ")

	for where, text := range map[string]string{"without a domain": "", "in a domain": "jetstream {domain: hub}"} {
		begin := func(t *testing.T) (admin *workerEnv, as func(user string) string) {
			server := natstest.Start(t, &natstest.Config{Text: fmt.Sprintf("accounts {A {jetstream {max_file: 1MB}, users: [%s]}}\n%s", users, text)})
			as = func(user string) string { return user + ":p@" + server.Addr() }
			return startOn(t, as("admin"), setup{}), as
		}
		t.Run("parking, letters and replays "+where, func(t *testing.T) {
			t.Parallel()
			f, as := begin(t)
			p, s := f.peer(as("worker")), newScript(moment)
			w := p.run(worker.Config{ParkAfter: time.Millisecond, DeadLetter: p.queue()}, s.handle)
			f.publish("soon")
			w.awaitSuccesses(s, 1)
			assert.EqualValues(t, 1, w.Stats().Parked)
			for i, user := range []string{"replayer", "republisher"} {
				f.publish("dead for the " + user)
				w.await("a letter", func() bool { return w.Stats().DeadLettered == uint64(i+1) })
				n, err := dial(t, as(user)).queue().Replay(t.Context(), nil, &deadletter.ReplayOptions{Republish: user == "republisher"})
				require.NoError(t, err, user)
				assert.Equal(t, 1, n, user)
				w.awaitSuccesses(s, i+2)
			}
			f.awaitIdle()
			assert.Empty(t, f.letters())
			assert.Empty(t, w.problems.list())
		})
		t.Run("overdue retries "+where, func(t *testing.T) {
			t.Parallel()
			f, as := begin(t)
			s := newScript(strandDelay)
			f.publish(numbered("soon", 5)...)
			w := f.peer(as("worker")).run(parking(), s.handle)
			w.awaitResults(5)
			f.strand()()
			w.awaitSuccesses(s, 5)
			f.awaitIdle()
		})
	}
}
