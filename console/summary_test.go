package console

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestASummaryTakesInNewerMessages(t *testing.T) {
	t.Parallel()
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	older := summary{}.with([]cause{{"timeout", 3, at(1), at(2), []string{"b"}, 4}, {"refused", 2, at(3), at(4), []string{"b"}, 5}})
	newer := older.with([]cause{{"refused", 2, at(5), at(6), []string{"a", "b"}, 7}, {"new", 1, at(7), at(7), []string{"a"}, 8}})

	assert.Equal(t, summary{Total: 8, Causes: []cause{
		{"refused", 4, at(3), at(6), []string{"a", "b"}, 7}, {"timeout", 3, at(1), at(2), []string{"b"}, 4}, {"new", 1, at(7), at(7), []string{"a"}, 8},
	}}, newer)
	assert.Equal(t, 2, older.Causes[1].Count, "pages may still be reading the older one")
	assert.Equal(t, summary{Total: 3, Causes: newer.Causes[1:2]}, newer.narrowedTo("timeout"))
	assert.Zero(t, newer.narrowedTo("unknown"))
}

func TestASummaryIsReusedOnlyWhileItHolds(t *testing.T) {
	t.Parallel()
	then, grown := queueState{queueEnd{10, 1}, 2}, queueState{queueEnd{12, 1}, 2}
	s := summary{End: then}.with([]cause{{Cause: "timeout", Count: 8}})
	assert.Equal(t, s, s.reusedAt(grown))
	assert.Zero(t, s.reusedAt(queueState{queueEnd{12, 1}, 3}), "one is removed")
	assert.Zero(t, s.reusedAt(queueState{queueEnd{12, 2}, 2}), "the queue is another")

	many := []cause{{Cause: "(other causes)", Count: 100}}
	for i := range keptCauses {
		many = append(many, cause{Cause: fmt.Sprint(i), Count: 1})
	}
	s = s.with(many)
	assert.Equal(t, []int{158, keptCauses, 101}, []int{s.Total, len(s.Causes), s.Others})
	assert.Equal(t, s, s.reusedAt(then))
	assert.Zero(t, s.reusedAt(grown))
}
