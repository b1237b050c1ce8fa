package docs_test

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func goList(t *testing.T, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir = root
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func declaredNames(file *ast.File) (names []string) {
	for _, declaration := range file.Decls {
		switch d := declaration.(type) {
		case *ast.FuncDecl:
			if d.Recv == nil {
				names = append(names, d.Name.Name)
			}
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				switch s := spec.(type) {
				case *ast.TypeSpec:
					names = append(names, s.Name.Name)
				case *ast.ValueSpec:
					for _, name := range s.Names {
						names = append(names, name.Name)
					}
				}
			}
		}
	}
	return names
}

// sources returns the page's Go blocks as files, by folder and name. A whole file is a package
// of its own. The other blocks share one, until a block declares a name anew.
func (p page) sources(t *testing.T, paths map[string]string) map[string]string {
	t.Helper()
	files := map[string]string{}
	shared, declared := 0, []string(nil)
	for _, b := range p.blocks {
		if b.language != "go" {
			continue
		}
		// The directive makes the compiler name the page and its line.
		text := fmt.Sprintf("//line /%s:%d\n%s", p.name, b.line, b.text)
		if _, err := parser.ParseFile(token.NewFileSet(), "", text, parser.PackageClauseOnly); err == nil {
			files[fmt.Sprintf("%s/file%d/block.go", p.name, b.line)] = text
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), "", "package block\n"+text, 0)
		if !assert.NoError(t, err, "a block is a whole file, or whole declarations") {
			continue
		}
		names := declaredNames(file)
		if slices.ContainsFunc(names, func(name string) bool { return name != "_" && slices.Contains(declared, name) }) {
			shared, declared = shared+1, nil
		}
		declared = append(declared, names...)
		files[fmt.Sprintf("%s/shared%d/block%d.go", p.name, shared, b.line)] = "package block;" + missingImports(file, paths) + "\n" + text
	}
	return files
}

// compile builds the pages' blocks at one go, without linking. An overlay
// shows them to the go command inside the module, where nothing is written.
func compile(t *testing.T, pages []page) (string, error) {
	t.Helper()
	here, err := filepath.Abs("blocks")
	require.NoError(t, err)
	scratch, paths := t.TempDir(), importable(t)
	write := func(name string, data []byte) string {
		name = filepath.Join(scratch, name)
		require.NoError(t, os.WriteFile(name, data, 0o600))
		return name
	}
	replace, packages := map[string]string{}, map[string]bool{}
	for _, p := range pages {
		for name, text := range p.sources(t, paths) {
			replace[filepath.Join(here, name)] = write(fmt.Sprintf("%d.go", len(replace)), []byte(text))
			packages[filepath.Join(here, path.Dir(name))] = true
		}
	}
	require.NotEmpty(t, packages)
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	require.NoError(t, err)
	flags := []string{"-export", "-f", "{{/* errors only */}}", "-overlay", write("overlay.json", overlay)}
	return goList(t, append(flags, slices.Sorted(maps.Keys(packages))...)...)
}

func TestGoBlocksCompile(t *testing.T) {
	t.Parallel()
	if output, err := compile(t, readPages(t)); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestFaultyBlocksAreFound(t *testing.T) {
	t.Parallel()
	output, err := compile(t, []page{
		parsePage("sound.md", "```go\nvar wait = ack.Schedule{time.Second}\n```\n```go\nvar first = wait[0]\n```\n```go\nvar wait = 1\n```"),
		parsePage("part.md", "Text\n```go\nvar _ = ack.Missing\n```"),
		parsePage("whole.md", "```go\npackage main\n\nfunc main() { fmt.Println() }\n```"),
	})
	require.Error(t, err)
	assert.Contains(t, output, "part.md:3: undefined: ack.Missing")
	assert.Contains(t, output, "whole.md:4: undefined: fmt")
	assert.NotContains(t, output, "sound.md")
}
