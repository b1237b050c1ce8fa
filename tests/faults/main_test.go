//go:build unix

// Package faults_test runs the library through crashes, broken links and operators' mistakes, and
// checks afterwards that it has kept its promises. docs/fault-runs.md describes the runs.
//
// The test binary is also each of the servers and workers that the tests start.
package faults_test

import (
	"cmp"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/natstest"
)

const (
	// patience bounds each wait. It is no measure of speed: what takes longer has stalled.
	patience = time.Minute
	// requestTime is how long one of the test's own requests may take before it is repeated.
	requestTime = 3 * time.Second
	tick        = 20 * time.Millisecond
)

func TestMain(m *testing.M) {
	var err error
	switch {
	case len(os.Args) == 3 && os.Args[1] == "-c":
		err = serve(os.Args[1:])
	case len(os.Args) == 3 && os.Args[1] == workerCommand:
		err = work(os.Args[2])
	default:
		m.Run()
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// serve is the nats-server program, in the version that go.mod names.
func serve(args []string) error {
	options, err := server.ConfigureOptions(flag.NewFlagSet("nats-server", flag.ContinueOnError), args, nil, nil, nil)
	if err != nil {
		return err
	}
	s, err := server.NewServer(options)
	if err != nil {
		return err
	}
	s.ConfigureLogger()
	s.Start()
	s.WaitForShutdown()
	return nil
}

func self(t *testing.T) string {
	t.Helper()
	path, err := os.Executable()
	require.NoError(t, err)
	return path
}

// childServers makes each server a process of its own, which can be killed.
func childServers(t *testing.T) *natstest.Config {
	t.Helper()
	return &natstest.Config{Binary: cmp.Or(os.Getenv("NATSTEST_SERVER_BINARY"), self(t))}
}

// clientConfig keeps a client on the relays, and has it give up a link that a long stall holds.
func clientConfig() *reprise.Config {
	return &reprise.Config{NoDiscovery: true, PingInterval: 500 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)}
}
