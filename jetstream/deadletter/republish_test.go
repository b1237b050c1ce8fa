package deadletter

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/jetstream"
)

func TestWhichTransformsKeepASubject(t *testing.T) {
	for _, c := range []struct {
		source, destination, subject string
		keeps                        bool
	}{
		{"s.*.*", "s.{{wildcard(2)}}.{{wildcard(1)}}", "s.a.b", false},
		{"s.*.*", "s.$2.$1", "s.a.a", true},
		{"s.*.*", "s.eu.{{ Wildcard(2) }}", "s.eu.b", true},
		{"s.old.>", "s.new.>", "s.new.a", true},
		{"s.*.>", "s.x.>", "s.x.a.b", true},
		{"", "copy.>", "copy.s", false},
		{"s.*", "s.{{partition(3,1)}}", "s.1", false},
	} {
		assert.Equal(t, c.keeps, keepsSubject(&jetstream.SubjectTransform{Source: c.source, Destination: c.destination}, c.subject), "%+v", c)
	}
}
