package cause

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

// Others is the cause of the group that collects the rarest errors when there are too many causes.
const Others = "(other causes)"

// maxGroups and longestSample bound a tally's memory.
const maxGroups, longestSample = 10_000, 500

// Group is the failures with one cause. deadletter.Group describes the fields.
type Group struct {
	Cause       string
	Count       int
	First, Last time.Time
	Consumers   []string
	SampleID    uint64
	SampleError string
}

func (g *Group) join(other *Group) {
	if g.Count == 0 || other.First.Before(g.First) {
		g.First = other.First
	}
	if g.Count == 0 || !other.Last.Before(g.Last) {
		g.Last, g.SampleID, g.SampleError = other.Last, other.SampleID, other.SampleError
	}
	g.Count += other.Count
	for _, consumer := range other.Consumers {
		if i, found := slices.BinarySearch(g.Consumers, consumer); !found {
			g.Consumers = slices.Insert(g.Consumers, i, consumer)
		}
	}
}

// Tally groups failures by cause. The zero value is empty.
type Tally struct {
	groups map[string]*Group
	others Group
}

// Add counts the failure of the record with an ID.
func (t *Tally) Add(id uint64, errorText, consumer string, at time.Time) {
	cause := Of(errorText)
	g := t.groups[cause]
	if g == nil {
		t.makeRoom()
		g = &Group{Cause: strings.Clone(cause)}
		t.groups[g.Cause] = g
	}
	if len(errorText) > longestSample {
		errorText = strings.Clone(strings.ToValidUTF8(errorText[:longestSample], ""))
	}
	g.join(&Group{Count: 1, First: at, Last: at, Consumers: []string{consumer}, SampleID: id, SampleError: errorText})
}

// makeRoom folds the smaller half of a full tally into others.
func (t *Tally) makeRoom() {
	if t.groups == nil {
		t.groups = make(map[string]*Group)
	}
	if len(t.groups) < maxGroups {
		return
	}
	for _, g := range t.sorted()[maxGroups/2:] {
		t.others.join(g)
		delete(t.groups, g.Cause)
	}
}

func (t *Tally) sorted() []*Group { return slices.SortedFunc(maps.Values(t.groups), largestFirst) }

func largestFirst(a, b *Group) int { return cmp.Or(b.Count-a.Count, strings.Compare(a.Cause, b.Cause)) }

// Groups returns the groups, largest first, and then that of [Others] if there is one.
func (t *Tally) Groups() []*Group {
	if t.others.Count == 0 {
		return t.sorted()
	}
	t.others.Cause = Others
	return append(t.sorted(), &t.others)
}

// Matcher returns a function that reports whether an error has the given cause. cause may also be
// an error's whole text. If it is empty, every error matches.
func Matcher(cause string) func(errorText string) bool {
	if cause == "" {
		return func(string) bool { return true }
	}
	cause = Of(cause)
	return func(errorText string) bool { return Of(errorText) == cause }
}
