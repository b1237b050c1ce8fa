package stores_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

// domains is a hub and a leaf node, each with a JetStream domain of that name.
type domains struct {
	hub, leaf *storeEnv
	// far reaches the hub's JetStream through the leaf node.
	far *storeEnv
}

// startDomains adds text to the config of each server, and to that of the leaf's remote.
// The test fails if the link between the two drops.
func startDomains(t *testing.T, hubText, leafText, remoteText string) domains {
	t.Helper()
	port := natstest.ReservePort(t)
	hub := start(t, &natstest.Config{Text: fmt.Sprintf("jetstream {domain: hub}\nleafnodes {listen: \"127.0.0.1:%d\"}\n%s", port, hubText)})
	leaf := startLeaf(t, port, leafText, remoteText)
	return domains{hub: hub, leaf: leaf, far: leaf.toHub()}
}

func startLeaf(t *testing.T, hubPort int, text, remoteText string) *storeEnv {
	t.Helper()
	leaf := start(t, &natstest.Config{Text: fmt.Sprintf(
		"jetstream {domain: leaf}\nleafnodes {remotes: [{url: \"nats://127.0.0.1:%d\"\n%s}]}\n%s", hubPort, remoteText, text)})
	t.Cleanup(func() {
		assert.Zero(t, strings.Count(leaf.Server.Log(), "Leafnode connection closed"), "the link has dropped")
	})
	return leaf
}

// toHub returns a client of a leaf node for the domain "hub", once that answers.
func (f *storeEnv) toHub() *storeEnv {
	f.T.Helper()
	far := connect(f.T, f.URL, jetstream.Config{Domain: "hub", Timeout: 10 * time.Second})
	far.AwaitJetStream()
	return far
}

// mirrorOfHub names a stream of the domain "hub".
func mirrorOfHub(name string) *jetstream.StreamSource {
	return &jetstream.StreamSource{Name: name, External: &jetstream.ExternalStream{APIPrefix: "$JS.hub.API"}}
}
