package object

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/jetstream"
)

func TestTheNewestVersionOfANameWins(t *testing.T) {
	t.Parallel()
	info := func(sequence uint64, name string) *jetstream.StoredMsg {
		return &jetstream.StoredMsg{Subject: "subject", Sequence: sequence, Data: fmt.Appendf(nil, `{"name":%q}`, name)}
	}
	damaged := &jetstream.StoredMsg{Subject: "subject", Sequence: 5, Data: []byte("{")}
	type outcome struct {
		revision, last uint64
		versions       int
		damaged        bool
	}
	for name, c := range map[string]struct {
		standard *jetstream.StoredMsg
		foreign  []*jetstream.StoredMsg
		want     outcome
	}{
		"none":                          {nil, []*jetstream.StoredMsg{nil}, outcome{}},
		"the standard one is newest":    {info(5, "n"), []*jetstream.StoredMsg{info(4, "n")}, outcome{5, 5, 2, false}},
		"a foreign one is newest":       {info(5, "n"), []*jetstream.StoredMsg{info(7, "n"), nil, info(6, "n")}, outcome{7, 5, 3, false}},
		"those of other names":          {info(5, "a"), []*jetstream.StoredMsg{info(7, "b"), info(2, "n")}, outcome{2, 5, 1, false}},
		"damage hides an older one":     {damaged, []*jetstream.StoredMsg{info(4, "n")}, outcome{0, 5, 1, true}},
		"a newer one hides damage":      {damaged, []*jetstream.StoredMsg{info(6, "n")}, outcome{6, 5, 1, false}},
		"foreign damage is passed over": {info(1, "n"), []*jetstream.StoredMsg{damaged}, outcome{1, 1, 1, false}},
	} {
		r := newRecord("O", "n", c.standard, c.foreign)
		assert.Equal(t, c.want, outcome{r.Revision, r.last, len(r.versions), r.damage != nil}, name)
		assert.Equal(t, c.want.revision != 0, r.held, name)
	}
}
