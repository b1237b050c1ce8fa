package natstest

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

// Version returns the version, such as "2.12.1", of the server that cfg would start.
func Version(ctx context.Context, cfg *Config) (string, error) {
	binary := cfg.withDefaults().Binary
	if binary == "" {
		return server.VERSION, nil
	}
	out, err := exec.CommandContext(ctx, binary, "-v").Output() //nolint:gosec // The caller names the program.
	if err != nil {
		return "", fmt.Errorf("natstest: version of %s: %w", binary, err)
	}
	version, ok := strings.CutPrefix(strings.TrimSpace(string(out)), "nats-server: v")
	if !ok {
		return "", fmt.Errorf("natstest: %s is not a nats-server: it prints %.80q", binary, out)
	}
	return version, nil
}

// SkipBelow skips the test if NATSTEST_SERVER_BINARY, or else the embedded server,
// is older than minimum, which looks like "2.12" or "2.12.1".
func SkipBelow(tb testing.TB, minimum string) {
	tb.Helper()
	version, err := Version(tb.Context(), nil)
	if err != nil {
		tb.Fatal(err)
	}
	old, err := isBelow(version, minimum)
	if err != nil {
		tb.Fatal(err)
	}
	if old {
		tb.Skipf("needs nats-server %s or later, not %s", minimum, version)
	}
}

// runsBelow reports whether s is known to be older than the given version.
func (s *Server) runsBelow(ctx context.Context, minimum string) bool {
	var varz struct {
		Version string `json:"version"`
	}
	if s.get(ctx, "/varz", &varz) != nil {
		return false
	}
	old, err := isBelow(varz.Version, minimum)
	return err == nil && old
}

// isBelow reports whether version is older than minimum. A pre-release counts as its release, since
// it has that release's features.
func isBelow(version, minimum string) (bool, error) {
	var numbers [2][3]int
	for i, text := range []string{version, minimum} {
		release, _, _ := strings.Cut(strings.TrimPrefix(text, "v"), "-")
		for j, part := range strings.SplitN(release, ".", 3) {
			n, err := strconv.Atoi(part)
			if err != nil {
				return false, fmt.Errorf("natstest: %q is not a version like 2.12 or 2.12.1", text)
			}
			numbers[i][j] = n
		}
	}
	return slices.Compare(numbers[0][:], numbers[1][:]) < 0, nil
}
