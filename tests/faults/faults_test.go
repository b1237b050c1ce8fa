//go:build unix

package faults_test

import (
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/reprise-go/reprise/natstest"
)

// fault does its harm, and returns once the cause is gone.
type fault struct {
	name   string
	harm   harm
	inject func(*saboteur)
}

// harm tells the audit what a fault excuses.
type harm int

const (
	// keepsDeliveries excuses nothing.
	keepsDeliveries harm = iota
	// losesDeliveries excuses attempts for which no handler has recorded a call.
	losesDeliveries
	// freezes also excuses a breach of the shared limits by a worker that wakes up.
	freezes
)

// serverFaults take a server away from its cluster. A cluster of 2.10 does not bear them: a replica
// that comes back may never catch up, and a kill during a snapshot makes a server forget its streams.
var serverFaults = []fault{
	{"server killed", losesDeliveries, func(s *saboteur) { s.downServer((*natstest.Server).Kill) }},
	{"server restarted", losesDeliveries, func(s *saboteur) { s.downServer(stopServer) }},
	{"server goes lame duck", losesDeliveries, (*saboteur).retireServer},
	{"server partitioned", losesDeliveries, func(s *saboteur) { s.partition(s.cluster.routesOf(s.oneServer())) }},
	{"route broken", losesDeliveries, func(s *saboteur) { s.partition(s.cluster.routesOf(s.oneServer())[:1]) }},
}

var otherFaults = []fault{
	{"stream leader steps down", losesDeliveries, (*saboteur).stepDownStream},
	{"consumer leader steps down", losesDeliveries, (*saboteur).stepDownConsumer},
	{"worker killed", losesDeliveries, func(s *saboteur) { s.replaceWorker(s.oneWorker(), syscall.SIGKILL) }},
	{"worker frozen", freezes, (*saboteur).freezeWorker},
	{"links cut", losesDeliveries, (*saboteur).cutLinks},
	{"links stalled", losesDeliveries, (*saboteur).stallLinks},
	{"links slowed", losesDeliveries, (*saboteur).slowLinks},
	{"links cut in mid-frame", losesDeliveries, (*saboteur).tearLinks},

	{"deploy", losesDeliveries, (*saboteur).deploy},
	{"account full", keepsDeliveries, (*saboteur).fillAccount},
	{"retry stream full", keepsDeliveries, (*saboteur).fillRetryStream},
	{"due consumer deleted", losesDeliveries, (*saboteur).deleteDueConsumer},
	{"consumer's limits changed", keepsDeliveries, (*saboteur).changeLimits},
	{"consumer's lease changed", losesDeliveries, (*saboteur).changeLease},
}

// newerFaults need what 2.10 lacks.
var newerFaults = []fault{
	{"consumer paused", keepsDeliveries, (*saboteur).pauseConsumer},
	{"key paused", keepsDeliveries, (*saboteur).pauseKey},
}

// outages stop all work for seconds, and so take too long for the usual run.
var outages = []fault{
	{"all servers killed", losesDeliveries, func(s *saboteur) { s.downServers(s.servers, (*natstest.Server).Kill, s.linger) }},
	{"all servers restarted", losesDeliveries, func(s *saboteur) { s.downServers(s.servers, stopServer, s.linger) }},
	{"quorum lost", losesDeliveries, (*saboteur).loseQuorum},
	{"server killed, links cut", losesDeliveries, (*saboteur).killServerAndCutLinks},
	{"long partition", losesDeliveries, (*saboteur).partitionForLong},
}

// saboteur makes every choice from the seed. Timing, and who leads, are left to chance.
type saboteur struct {
	*rig
	cluster *cluster
	random  *rand.Rand
	// longest bounds the time for which a fault lingers.
	longest time.Duration
}

func pick[T any](s *saboteur, from ...T) T { return from[s.random.IntN(len(from))] }

func (s *saboteur) oneServer() *natstest.Server { return pick(s, s.servers...) }
func (s *saboteur) oneWorker() int              { return s.random.IntN(len(s.workers)) }
func (s *saboteur) oneWorkload() *workload      { return pick(s, s.ledgers...).of }

func (s *saboteur) linger() { time.Sleep(time.Duration(s.random.Int64N(int64(s.longest)))) }

// lingerLong can outlast a lease, in a long run.
func (s *saboteur) lingerLong() {
	time.Sleep(s.longest)
	s.linger()
}
