package docs_test

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A library is the exported API of some packages.
type library struct {
	files    *token.FileSet
	packages map[string]*types.Package // By name.
}

// loadLibrary reads packages from the compiler's export data.
func loadLibrary(t *testing.T, importPaths ...string) library {
	t.Helper()
	listed, err := goList(t, append([]string{"-export", "-f", "{{.ImportPath}} {{.Export}}"}, importPaths...)...)
	require.NoError(t, err, listed)
	exports := map[string]string{}
	for line := range strings.Lines(listed) {
		importPath, export, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[importPath] = export
	}
	l := library{files: token.NewFileSet(), packages: map[string]*types.Package{}}
	from := importer.ForCompiler(l.files, "gc", func(importPath string) (io.ReadCloser, error) { return os.Open(exports[importPath]) })
	for _, importPath := range importPaths {
		pkg, err := from.Import(importPath)
		require.NoError(t, err)
		l.packages[pkg.Name()] = pkg
	}
	return l
}

// An apiName is an exported name: at the top level of a package, or a field or method of a type there.
type apiName struct {
	types.Object

	owner types.Object // The type that declares it, or nil.
}

// String returns the name as it is written inside its package, such as "Conn.Flush".
func (n apiName) String() string {
	if n.owner == nil {
		return n.Name()
	}
	return n.owner.Name() + "." + n.Name()
}

// names lists a package's exported names. What a type has by embedding is listed with the embedded type.
func (l library) names(pkg string) (names []apiName) {
	scope := l.packages[pkg].Scope()
	for _, name := range scope.Names() {
		if object := scope.Lookup(name); object.Exported() {
			names = append(names, apiName{Object: object})
			for _, member := range declaredMembers(object) {
				names = append(names, apiName{Object: member, owner: object})
			}
		}
	}
	return names
}

func declaredMembers(object types.Object) (members []types.Object) {
	named, isNamed := types.Unalias(object.Type()).(*types.Named)
	if !isType(object) || !isNamed {
		return nil
	}
	methods := named.Methods()
	switch underlying := named.Underlying().(type) {
	case *types.Interface:
		methods = underlying.ExplicitMethods()
	case *types.Struct:
		for field := range underlying.Fields() {
			if !field.Embedded() {
				members = append(members, field)
			}
		}
	}
	for method := range methods {
		members = append(members, method)
	}
	return slices.DeleteFunc(members, func(member types.Object) bool { return !member.Exported() })
}

func isType(object types.Object) bool {
	_, is := object.(*types.TypeName)
	return is
}

// memberOf returns an exported field or method of a type, embedded ones included, or nil.
func memberOf(owner types.Object, name string) types.Object {
	if !isType(owner) || !token.IsExported(name) {
		return nil
	}
	member, _, _ := types.LookupFieldOrMethod(owner.Type(), true, nil, name)
	return member
}

// lookup finds a name of the form [package.]Name[.Member]. Without a package it tries each of within.
func (l library) lookup(text string, within []string) (found apiName, ok bool) {
	if qualifier, rest, _ := strings.Cut(text, "."); !token.IsExported(qualifier) {
		within, text = []string{qualifier}, rest
	}
	name, member, hasMember := strings.Cut(text, ".")
	for _, pkg := range within {
		if l.packages[pkg] == nil || !token.IsExported(name) {
			continue
		}
		found = apiName{Object: l.packages[pkg].Scope().Lookup(name)}
		if hasMember {
			found = apiName{Object: memberOf(found.Object, member), owner: found.Object}
		}
		if found.Object != nil {
			return found, true
		}
	}
	return apiName{}, false
}

// has reports whether any of the packages has the name, which may also be a member without its type.
func (l library) has(text string) bool {
	for pkg := range l.packages {
		if _, ok := l.lookup(text, []string{pkg}); ok || slices.ContainsFunc(l.names(pkg), func(n apiName) bool { return n.Name() == text }) {
			return true
		}
	}
	return false
}

// fileOf returns the base name of the source file that declares a name.
func (l library) fileOf(n apiName) string { return path.Base(l.files.Position(n.Pos()).Filename) }
