// Typecheck reports the type errors that packages have on another platform.
//
//	typecheck GOOS/GOARCH PACKAGE...
//
// "go build" and "go vet" would first compile the standard library and every dependency
// for that platform. This program reads only their declarations, which takes seconds.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: typecheck GOOS/GOARCH PACKAGE...")
		os.Exit(2)
	}
	goos, goarch, _ := strings.Cut(os.Args[1], "/")
	if err := check(goos, goarch, os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// listed is what "go list" says of a package.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	// ImportMap has the full paths of the packages that the standard library vendors.
	ImportMap map[string]string
	Module    struct{ Main bool }
}

func check(goos, goarch string, patterns []string) error {
	list := exec.Command("go", append([]string{"list", "-deps", "-json"}, patterns...)...)
	list.Env, list.Stderr = append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0"), os.Stderr
	output, err := list.Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	c := checker{token.NewFileSet(), types.SizesFor("gc", goarch), map[string]*types.Package{"unsafe": types.Unsafe}}
	// The list has each package after all that it imports.
	for packages := json.NewDecoder(bytes.NewReader(output)); packages.More(); {
		var p listed
		if err := packages.Decode(&p); err != nil {
			return fmt.Errorf("go list: %w", err)
		}
		if c.checked[p.ImportPath] == nil {
			if err := c.check(&p); err != nil {
				return err
			}
		}
	}
	return nil
}

type checker struct {
	positions *token.FileSet
	sizes     types.Sizes
	checked   map[string]*types.Package
}

func (c *checker) check(p *listed) error {
	var files []*ast.File
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(c.positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	var all []error
	cfg := types.Config{
		Importer: importer{p.ImportMap, c.checked}, Sizes: c.sizes, IgnoreFuncBodies: !p.Module.Main,
		Error: func(err error) { all = append(all, err) },
	}
	c.checked[p.ImportPath], _ = cfg.Check(p.ImportPath, c.positions, files, nil) // cfg.Error has had the error.
	return errors.Join(all...)
}

type importer struct {
	fullPaths map[string]string
	checked   map[string]*types.Package
}

func (i importer) Import(path string) (*types.Package, error) {
	if full, vendored := i.fullPaths[path]; vendored {
		path = full
	}
	if p := i.checked[path]; p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("go list has not named %s", path)
}
