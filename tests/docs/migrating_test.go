package docs_test

import (
	"fmt"
	"go/types"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A subject is a package of nats.go, with the packages of ours that take its place.
type subject struct {
	theirs string
	ours   []string
}

// sections says which packages the unqualified names under each heading of the guide belong to.
var sections = map[string]subject{
	"Core":                        {"nats", []string{"reprise", "msg"}},
	"JetStream":                   {"jetstream", []string{"jetstream"}},
	"Key-value and object stores": {"jetstream", []string{"kv", "object"}},
	"Services":                    {"micro", []string{"service"}},
}

var (
	goName      = regexp.MustCompile(`^([a-z]+\.)?[A-Z]\w*(\.\w+)*$`)
	namePattern = regexp.MustCompile(`^[\w.]*\*[\w.*]*$`)
	sourceFile  = regexp.MustCompile(`^\w+\.go$`)
	// A word of the protocol or the environment, such as CONSUMER.CREATE, looks like a name of Go.
	upperCase = regexp.MustCompile(`^[A-Z_.]+$`)
)

// A fate is how the guide accounts for a name of nats.go. If several apply, the lowest counts.
type fate int

const (
	mapped fate = iota + 1
	leftOut
	sameName
	mappedByPattern
	leftOutByPattern
	leftOutByFile
)

// An audit compares the guide with both libraries.
type audit struct {
	theirs, ours library

	fates  map[types.Object]fate
	twins  map[types.Object][]types.Object // From a type of nats.go to those of ours in its row.
	faults []string
}

func newAudit(t *testing.T) *audit {
	t.Helper()
	const natsGo, reprise = "github.com/nats-io/nats.go", "github.com/reprise-go/reprise"
	ours := []string{reprise, "context", "crypto/tls", "errors", "net", "os"} // The guide also points to these.
	for pkg := range strings.FieldsSeq("ack jetstream jetstream/kv jetstream/object jetstream/worker msg natscontext service") {
		ours = append(ours, path.Join(reprise, pkg))
	}
	return &audit{
		theirs: loadLibrary(t, natsGo, natsGo+"/jetstream", natsGo+"/micro"), ours: loadLibrary(t, ours...),
		fates: map[types.Object]fate{}, twins: map[types.Object][]types.Object{},
	}
}

func (a *audit) faultf(format string, args ...any) {
	a.faults = append(a.faults, fmt.Sprintf(format, args...))
}

func (a *audit) account(object types.Object, f fate) {
	if earlier, ok := a.fates[object]; !ok || f < earlier {
		a.fates[object] = f
	}
}

// read takes in a page. Only a table that maps names or leaves them out accounts for a name.
func (a *audit) read(p page) {
	for _, r := range p.rows() {
		_, isDifference := r.cell("Topic")
		if from, ok := r.cell("Left out"); ok {
			to, _ := r.cell("Instead")
			a.readTheirs(r, from, leftOut, leftOutByPattern)
			a.readOurs(r, to)
		} else if from, ok := r.cell("nats.go"); ok && !isDifference {
			to, _ := r.cell("Reprise")
			ourTypes := a.readOurs(r, to)
			for _, theirType := range a.readTheirs(r, from, mapped, mappedByPattern) {
				a.twins[theirType] = append(a.twins[theirType], ourTypes...)
			}
		} else {
			a.readMentions(r)
		}
	}
}

// resolve finds the names in a cell, and returns those that are types. Up to a semicolon, a
// name is first looked for on the type of the member before it.
func (a *audit) resolve(r row, cell string, l library, within []string, found func(apiName), other func(span string, owner types.Object)) (typeNames []types.Object) {
	for list := range strings.SplitSeq(cell, ";") {
		var owner types.Object
		for _, span := range codeSpans(list) {
			if !goName.MatchString(span) {
				other(span, owner)
				continue
			}
			name, ok := apiName{memberOf(owner, span), owner}, true
			if name.Object == nil {
				name, ok = l.lookup(span, within)
			}
			if !ok {
				a.faultf("%s: %s is not in %s", r.place, span, strings.Join(within, " or "))
				continue
			}
			if owner = name.owner; isType(name.Object) {
				typeNames = append(typeNames, name.Object)
			}
			found(name)
		}
	}
	return typeNames
}

func (a *audit) readOurs(r row, cell string) (typeNames []types.Object) {
	cell = strings.ReplaceAll(cell, "`*", "`") // A pointer.
	return a.resolve(r, cell, a.ours, sections[r.section].ours, func(apiName) {}, func(string, types.Object) {})
}

func (a *audit) readTheirs(r row, cell string, byName, byPattern fate) (typeNames []types.Object) {
	pkg := sections[r.section].theirs
	return a.resolve(r, cell, a.theirs, []string{pkg}, func(n apiName) { a.account(n.Object, byName) }, func(span string, owner types.Object) {
		f, family := byPattern, a.theirs.names(pkg)
		switch {
		case sourceFile.MatchString(span):
			f, family = leftOutByFile, slices.DeleteFunc(family, func(n apiName) bool { return a.theirs.fileOf(n) != span })
		case namePattern.MatchString(span):
			if owner != nil && !strings.Contains(span, ".") {
				span = owner.Name() + "." + span
			}
			family = slices.DeleteFunc(family, func(n apiName) bool { return !fits(span, n) })
		default:
			family = nil
		}
		if len(family) == 0 {
			a.faultf("%s: %s matches nothing in %s", r.place, span, pkg)
		}
		for _, n := range family {
			a.account(n.Object, f)
		}
	})
}

// fits matches a name against a pattern. A star does not cross a dot, and "T.*" includes T.
func fits(pattern string, n apiName) bool {
	if n.owner == nil {
		pattern = strings.TrimSuffix(pattern, ".*")
	}
	matched, _ := path.Match(strings.ReplaceAll(pattern, ".", "/"), strings.ReplaceAll(n.String(), ".", "/"))
	return matched
}

// readMentions checks the names in prose and in the other tables, where a member may lack its type.
func (a *audit) readMentions(r row) {
	for _, p := range r.passages {
		libraries := []library{a.ours, a.theirs}
		switch p.column {
		case "nats.zig", "It says":
			continue
		case "Reprise":
			libraries = libraries[:1]
		case "nats.go":
			libraries = libraries[1:]
		}
		for _, span := range codeSpans(p.text) {
			span = strings.TrimPrefix(span, "*")
			if goName.MatchString(span) && !upperCase.MatchString(span) && !slices.ContainsFunc(libraries, func(l library) bool { return l.has(span) }) {
				a.faultf("%s: %s does not exist", r.place, span)
			}
		}
	}
}

// conclude accounts for the names that are the same in both libraries, and reports those that are left.
func (a *audit) conclude() (counts map[fate]int) {
	replacements := map[string][]string{}
	for _, s := range sections {
		replacements[s.theirs] = append(replacements[s.theirs], s.ours...)
	}
	counts = map[fate]int{}
	for pkg, within := range replacements {
		for _, n := range a.theirs.names(pkg) { // A type comes before its members.
			if a.fates[n.Object] != leftOutByFile && a.hasSameName(n, within) {
				a.account(n.Object, sameName)
			}
			f, ok := a.fates[n.Object]
			if counts[f]++; !ok {
				a.faultf("%s.%s is neither mapped nor listed as left out", pkg, n)
			}
		}
	}
	slices.Sort(a.faults)
	return counts
}

// hasSameName reports whether we have the name, for the same kind of thing or on a twin of its type.
func (a *audit) hasSameName(n apiName, within []string) bool {
	if n.owner != nil {
		return slices.ContainsFunc(a.twins[n.owner], func(twin types.Object) bool { return memberOf(twin, n.Name()) != nil })
	}
	same, ok := a.ours.lookup(n.Name(), within)
	if ok = ok && reflect.TypeOf(same.Object) == reflect.TypeOf(n.Object); ok {
		a.twins[n.Object] = append(a.twins[n.Object], same.Object)
	}
	return ok
}

func TestTheGuideAccountsForEveryNameOfNATSGo(t *testing.T) {
	t.Parallel()
	a := newAudit(t)
	for _, p := range readPages(t) {
		if p.name == "docs/migrating.md" || p.name == "docs/nats-go-names.md" {
			a.read(p)
		}
	}
	counts := a.conclude()
	for _, fault := range a.faults {
		t.Error(fault)
	}
	t.Logf("mapped: %d by name, %d by a pattern, %d the same in both; left out: %d by name, %d by a pattern, %d by their source file",
		counts[mapped], counts[mappedByPattern], counts[sameName], counts[leftOut], counts[leftOutByPattern], counts[leftOutByFile])
}

func TestFaultsInTheGuideAreFound(t *testing.T) {
	t.Parallel()
	a := newAudit(t)
	a.read(parsePage("guide.md", strings.ReplaceAll(`## Core
| nats.go | Reprise |
|---|---|
| 'Conn.FlushTimeout', 'Barrier'; 'IsClosed' | 'Conn.Flush', 'Barrier' |
| 'Statistics' | 'Stats' |

| Left out | Instead |
|---|---|
| 'js.go', 'Default*', 'Missing*' | 'msg.Missing' |

| Topic | nats.go | Reprise |
|---|---|---|
| 'Gone' | 'ErrTimeout', 'ErrClosed' | 'ErrClosed', 'ErrBadSubject' |`, "'", "`")))
	require.Equal(t, []string{
		"guide.md:4: Barrier is not in reprise or msg",
		"guide.md:4: IsClosed is not in nats",
		"guide.md:9: Missing* matches nothing in nats",
		"guide.md:9: msg.Missing is not in reprise or msg",
		"guide.md:13: Gone does not exist",
		"guide.md:13: ErrClosed does not exist",
		"guide.md:13: ErrBadSubject does not exist",
	}, a.faults)

	a.conclude()
	for name, accounted := range map[string]bool{
		"Conn.Barrier": true, "Conn.Publish": true, "Statistics.InMsgs": true, "Msg.Ack": true, "DefaultURL": true, "ErrNoResponders": true,
		"Conn.IsClosed": false, "Msg.Sub": false, "ErrTimeout": false, "Dialer": false, "Options.Name": false,
	} {
		assert.Equal(t, !accounted, slices.Contains(a.faults, "nats."+name+" is neither mapped nor listed as left out"), name)
	}
}
