package service

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/wire"
)

// NoQueue is a queue group name that means no queue group. Every instance of the service then gets
// every request.
const NoQueue = "(no queue group)"

const (
	defaultQueue           = "q"
	defaultDiscoveryPrefix = "$SRV"
	defaultGrace           = 10 * time.Second
	defaultConcurrency     = 10
	maxConcurrency         = 100_000 // Each slot is a goroutine, started up front.
)

// Config describes a service. Name and Version are required.
type Config struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Name is shared by all instances of the service. It consists of ASCII letters,
	// digits, "-" and "_".
	Name string
	// Version is a semantic version, such as "1.4.0", without a leading "v".
	Version string
	// Description and Metadata are shown to those who discover the service.
	Description string
	Metadata    map[string]string

	// Queue is the queue group of the endpoints that name none, or [NoQueue]. The default is "q".
	Queue string
	// DiscoveryPrefix is the prefix of the subjects for PING, INFO and STATS. The default is
	// "$SRV".
	DiscoveryPrefix string

	// Grace is how long a stopping service may spend on the requests that it has already received.
	// 0 means 10 s, and a negative value means no time at all.
	Grace time.Duration
	// Logger gets the errors that callers are not shown, and the stacks of panics.
	// The default is slog.Default.
	Logger *slog.Logger
}

// Endpoint is a subject on which a service takes requests. Name and Handler are required.
type Endpoint struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Name identifies the endpoint in discovery and statistics. It consists of ASCII
	// letters, digits, "-" and "_".
	Name string
	// Subject may have the wildcards "*" and ">". The default is the Name.
	Subject string
	// Handler answers the requests.
	Handler Handler
	// Group gives the subject a prefix, and the endpoint a default queue group.
	Group Group
	// Queue is the endpoint's queue group, or [NoQueue]. The default is that of the
	// Group, or else that of the [Config].
	Queue string
	// Metadata is shown to those who discover the service.
	Metadata map[string]string

	// Concurrency is how many calls of the handler may run at once, up to 100,000. 0 means
	// 10. With 1, requests are handled in the order of their arrival.
	Concurrency int
	// Timeout limits each call of the handler. When it has passed, the handler's context
	// ends and the caller gets the error 504. 0 means no limit.
	Timeout time.Duration
	// PendingMessages limits how many requests may wait for the handler. PendingBytes limits the
	// total size of those that wait or are being handled. Further requests are dropped, which
	// counts as an error and raises [reprise.EventSlowConsumer]. 0 means 500,000 requests and 64
	// MiB; a negative value means no limit.
	PendingMessages, PendingBytes int

	// StatsData returns a value to add to the endpoint's statistics, encoded as JSON. It is called
	// each time the statistics are read, possibly while handlers are running.
	StatsData func() any
}

// Group is what several endpoints have in common. The zero value is no group.
type Group struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Prefix and a dot go before the subject of each endpoint. It may have several tokens,
	// and the wildcard "*".
	Prefix string
	// Queue is the queue group of the endpoints that name none, or [NoQueue]. The default
	// is that of the [Config].
	Queue string
}

// The parts of a version, by the grammar of Semantic Versioning 2.0.0.
const (
	versionNumber = `(0|[1-9][0-9]*)`
	preRelease    = `(` + versionNumber + `|[0-9]*[A-Za-z-][0-9A-Za-z-]*)`
	buildLabel    = `[0-9A-Za-z-]+`
)

var (
	validName    = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	validVersion = regexp.MustCompile(`^` + versionNumber + `(\.` + versionNumber + `){2}` +
		`(-` + preRelease + `(\.` + preRelease + `)*)?(\+` + buildLabel + `(\.` + buildLabel + `)*)?$`)
)

// resolve checks the config, and returns a copy with the defaults filled in.
func (c Config) resolve() (Config, error) {
	c.Metadata = cloneMetadata(c.Metadata)
	c.Queue = cmp.Or(c.Queue, defaultQueue)
	c.DiscoveryPrefix = cmp.Or(c.DiscoveryPrefix, defaultDiscoveryPrefix)
	c.Grace = cmp.Or(c.Grace, defaultGrace)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if err := c.check(); err != nil {
		return Config{}, fmt.Errorf("%w: service %q: %w", reprise.ErrInvalidConfig, c.Name, err)
	}
	return c, nil
}

func (c *Config) check() error {
	if err := checkName(c.Name); err != nil {
		return err
	}
	if !validVersion.MatchString(c.Version) {
		return fmt.Errorf(`the Version %q is not a semantic version such as "1.4.0"`, c.Version)
	}
	if err := wire.CheckSubject(c.DiscoveryPrefix); err != nil {
		return fmt.Errorf("DiscoveryPrefix: %w", err)
	}
	return wire.CheckSubscribe(c.Name, queueName(c.Queue))
}

// resolve checks the endpoint, and returns a copy with the defaults filled in. The copy's Subject
// includes the group's prefix, and its Queue is empty for NoQueue.
func (e Endpoint) resolve(serviceQueue string) (Endpoint, error) {
	e.Subject = cmp.Or(e.Subject, e.Name)
	if e.Group.Prefix != "" {
		e.Subject = e.Group.Prefix + "." + e.Subject
	}
	e.Queue = queueName(cmp.Or(e.Queue, e.Group.Queue, serviceQueue))
	e.Metadata = cloneMetadata(e.Metadata)
	e.Concurrency = cmp.Or(e.Concurrency, defaultConcurrency)
	if err := e.check(); err != nil {
		return Endpoint{}, fmt.Errorf("%w: endpoint %q: %w", reprise.ErrInvalidConfig, e.Name, err)
	}
	return e, nil
}

func (e *Endpoint) check() error {
	if err := checkName(e.Name); err != nil {
		return err
	}
	switch {
	case e.Handler == nil:
		return errors.New("it has no Handler")
	case e.Concurrency < 0:
		return errors.New("its Concurrency is negative")
	case e.Concurrency > maxConcurrency:
		return fmt.Errorf("its Concurrency is above %d", maxConcurrency)
	case e.Timeout < 0:
		return errors.New("its Timeout is negative")
	}
	return wire.CheckSubscribe(e.Subject, e.Queue)
}

// checkOverlap refuses two resolved endpoints in the same queue group if the subject of one covers
// that of the other. The server would pick one of them at random, not the more specific one.
func (e *Endpoint) checkOverlap(other *Endpoint) error {
	if e.Queue == "" || e.Queue != other.Queue || !wire.Covers(e.Subject, other.Subject) && !wire.Covers(other.Subject, e.Subject) {
		return nil
	}
	return fmt.Errorf("%w: endpoints %q and %q would split the same requests at random, since %q and %q overlap in the queue group %q",
		reprise.ErrInvalidConfig, other.Name, e.Name, other.Subject, e.Subject, e.Queue)
}

func checkName(name string) error {
	if !validName.MatchString(name) || len(name) > wire.MaxName {
		return fmt.Errorf(`the Name must have 1 to %d ASCII letters, digits, "-" or "_"`, wire.MaxName)
	}
	return nil
}

// queueName returns the name by which the server knows a queue group, or "" for none.
func queueName(queue string) string {
	if queue == NoQueue {
		return ""
	}
	return queue
}

// cloneMetadata copies a map. It never returns nil, which JSON would encode as null instead of {}.
func cloneMetadata(metadata map[string]string) map[string]string {
	clone := make(map[string]string, len(metadata))
	maps.Copy(clone, metadata)
	return clone
}
