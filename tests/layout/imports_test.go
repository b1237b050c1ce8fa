// Package layout_test holds the import graph of the module.
package layout_test

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/reprise-go/reprise"
	natsGo = "github.com/nats-io/nats.go/..."
	server = "github.com/nats-io/nats-server/..."
)

// programs are not part of the library.
var programs = []string{"cmd/...", "examples/...", "bench/...", "tests/...", "docs/..."}

// layers run from the top down. A package may import its own layer and those below.
// The root package is ".", and "/..." takes in a folder's subfolders.
var layers = [][]string{
	programs,
	{"jetstream/jstest"},
	{"natstest"},
	{"telemetry"},
	{"console"},
	{"natscontext"},
	{"internal/profile"},
	{"internal/survey", "console/internal/..."},
	{"jetstream/worker"},
	{"jetstream/retries"},
	{"jetstream/deadletter", "jetstream/kv", "jetstream/object"},
	{"jetstream/internal/retrystore", "jetstream/internal/letterstore"},
	{"jetstream/internal/recordstream", "jetstream/internal/bulk"},
	{"jetstream/internal/startup", "jetstream/internal/bucket", "jetstream/internal/leaf"},
	{"jetstream", "service"},
	{"."},
	{"internal/receive"},
	{"internal/acking"},
	{"internal/conn", "internal/pull"},
	{"jetstream/internal/envelope", "jetstream/worker/internal/sched"},
	{"jetstream/worker/internal/limit", "jetstream/internal/cause"},
	{"msg"},
	{"ack"},
	{"internal/slab"},
	{"internal/wire", "internal/clock", "internal/denial", "internal/plain", "internal/queue", "internal/secretfile", "internal/version", "internal/wait", "internal/ws"},
}

var (
	// forAll may be imported by any package, and forOne by one library package more.
	forAll = []string{"github.com/nats-io/nuid", "github.com/nats-io/nkeys"}
	forOne = map[string][]string{
		"internal/secretfile":  {"golang.org/x/text/..."},
		"internal/ws":          {"github.com/coder/websocket"},
		"jetstream/deadletter": {"golang.org/x/time/rate"},
		"natstest":             {server},
		"telemetry":            {"go.opentelemetry.io/otel/..."},
	}

	withoutIO = []string{"internal/wire", "ack", "msg", "internal/pull", "jetstream/internal/envelope", "jetstream/internal/cause", "jetstream/worker/internal/..."}
	inputs    = []string{"net/...", "os/...", "syscall", "crypto/tls", "log/..."}
)

func matches(name string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		root, tree := strings.CutSuffix(pattern, "/...")
		return name == root || tree && strings.HasPrefix(name, root+"/")
	})
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return matches(pkg, layer...) })
}

// objection says why a file that is no test must not have an import, if so.
func objection(pkg, imported string) string {
	first, _, _ := strings.Cut(imported, "/")
	switch {
	case matches(imported, module+"/..."):
		target := path.Join(".", strings.TrimPrefix(imported, module))
		if layerOf(target) < layerOf(pkg) {
			return "imports point down the layers"
		}
		if pkg == "natstest" && target != "internal/wire" {
			return "the servers must not depend on the client that they test"
		}
	case !strings.Contains(first, "."):
		if matches(pkg, withoutIO...) && matches(imported, inputs...) {
			return "this package does no I/O"
		}
	case matches(imported, natsGo) && !matches(pkg, "tests/...", "bench/...", "examples/bridge"):
		return "nats.go is a peer for tests, benchmarks and the bridge's example only"
	case !matches(pkg, programs...) && !matches(imported, forAll...) && !matches(imported, forOne[pkg]...):
		return "this package may not have that dependency"
	}
	return ""
}

// violations reads the files itself, so that it sees those of every platform.
func violations(root fs.FS) (found []string, err error) {
	err = fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || strings.ContainsAny(entry.Name()[:1], "._")):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		case layerOf(path.Dir(name)) < 0:
			found = append(found, name+": its package has no place in the layers of tests/layout")
			return nil
		}
		source, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // The parser has checked it.
			// A package without a place is reported once, at its own files.
			if why := objection(path.Dir(name), imported); why != "" && !unplaced(imported) {
				found = append(found, fmt.Sprintf("%s imports %s: %s", name, imported, why))
			}
		}
		return nil
	})
	return found, err
}

func unplaced(imported string) bool {
	pkg, ours := strings.CutPrefix(imported, module+"/")
	return ours && layerOf(pkg) < 0
}

func TestImportsFollowTheLayers(t *testing.T) {
	t.Parallel()
	require.FileExists(t, "../../go.mod")
	found, err := violations(os.DirFS("../.."))
	require.NoError(t, err)
	for _, violation := range found {
		t.Error(violation)
	}
}

func TestTheRulesCatchWhatTheyForbid(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ file, imported, want string }{
		{"msg/a.go", module + "/ack", ""},
		{"ack/a.go", module + "/msg", "point down"},
		{"internal/conn/a_windows.go", module, "point down"},
		{"a.go", module + "/natstest", "point down"},
		{"a_test.go", module + "/natstest", ""},
		{"natstest/a.go", module, "must not depend on the client"},
		{"internal/new/a.go", "fmt", "no place"},
		{"msg/a.go", "net/textproto", "no I/O"},
		{"telemetry/a.go", "go.opentelemetry.io/otel/trace", ""},
		{"jetstream/a.go", "go.opentelemetry.io/otel/trace", "may not have that dependency"},
		{"cmd/reprise/a.go", "github.com/nats-io/nats.go", "is a peer"},
		{"bench/a.go", "github.com/nats-io/nats.go/jetstream", ""},
	} {
		found, err := violations(fstest.MapFS{c.file: {Data: fmt.Appendf(nil, "package p\nimport %q", c.imported)}})
		require.NoError(t, err)
		if c.want == "" {
			assert.Empty(t, found)
		} else {
			assert.Contains(t, strings.Join(found, "\n"), c.want, "%s imports %s", c.file, c.imported)
		}
	}
}
