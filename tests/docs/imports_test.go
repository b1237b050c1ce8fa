package docs_test

import (
	"go/ast"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// chosen has the packages of other modules that a block may use without an import,
// and settles the names that several standard packages share.
var chosen = map[string]string{
	"assert":    "github.com/stretchr/testify/assert",
	"attribute": "go.opentelemetry.io/otel/attribute",
	"json":      "encoding/json",
	"nats":      "github.com/nats-io/nats.go",
	"natsjs":    "github.com/nats-io/nats.go/jetstream",
	"nkeys":     "github.com/nats-io/nkeys",
	"otel":      "go.opentelemetry.io/otel",
	"rand":      "math/rand/v2",
	"require":   "github.com/stretchr/testify/require",
	"trace":     "go.opentelemetry.io/otel/trace",

	"metric":      "go.opentelemetry.io/otel/metric",
	"propagation": "go.opentelemetry.io/otel/propagation",
	"sdkmetric":   "go.opentelemetry.io/otel/sdk/metric",
	"sdktrace":    "go.opentelemetry.io/otel/sdk/trace",
}

// importable maps package names to import paths. Ours win over the standard library's.
func importable(t *testing.T) map[string]string {
	t.Helper()
	listed, err := goList(t, "-find", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "std", "./...")
	require.NoError(t, err, listed)
	paths := map[string]string{}
	for importPath := range strings.FieldsSeq(listed) {
		if parts := strings.Split(importPath, "/"); !slices.Contains(parts, "internal") && parts[0] != "vendor" {
			paths[path.Base(importPath)] = importPath
		}
	}
	maps.Copy(paths, chosen)
	return paths
}

// missingImports returns the import declarations that a file lacks, on one line.
func missingImports(file *ast.File, paths map[string]string) string {
	qualifiers := map[string]bool{}
	ast.Inspect(file, func(node ast.Node) bool {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			// The parser gives an object to each name that the file declares.
			if name, ok := selector.X.(*ast.Ident); ok && name.Obj == nil && paths[name.Name] != "" {
				qualifiers[name.Name] = true
			}
		}
		return true
	})
	for _, spec := range file.Imports {
		if spec.Name != nil {
			delete(qualifiers, spec.Name.Name)
		} else {
			delete(qualifiers, strings.TrimSuffix(path.Base(strings.Trim(spec.Path.Value, `"`)), ".go"))
		}
	}
	var imports strings.Builder
	for _, name := range slices.Sorted(maps.Keys(qualifiers)) {
		imports.WriteString("import " + name + ` "` + paths[name] + `";`)
	}
	return imports.String()
}
