package msg_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-go/reprise/msg"
)

type field struct{ key, value string }

func fields(h msg.Header) []field {
	all := []field{}
	for key, value := range h.All() {
		all = append(all, field{key, value})
	}
	return all
}

func without(all []field, key string) []field {
	return slices.DeleteFunc(slices.Clone(all), func(f field) bool { return f.key == key })
}

var blocks = map[string]struct {
	code        int
	description string
	fields      []field
}{
	"":                     {},
	"NATS/1.0\r\n\r\n":     {},
	"NATS/1.0 503\r\n\r\n": {code: 503},

	"NATS/1.0 408 Request Timeout\r\nNats-Pending-Messages: 5\r\n\r\n": {408, "Request Timeout", []field{{"Nats-Pending-Messages", "5"}}},

	"NATS/1.0 409 Why: because \r\n\r\n":          {code: 409, description: "Why: because"},
	"NATS/1.0\r\nStatus: 503\r\n\r\n":             {fields: []field{{"Status", "503"}}},
	"NATS/1.0 5030\r\n\r\n":                       {},
	"NATS/1.0 50\r\n\r\n":                         {},
	"NATS/1.0 abc\r\n\r\n":                        {},
	"NATS/1.0\r\nA: 1\r\na:2\r\nA:\t3 \r\n\r\n":   {fields: []field{{"A", "1"}, {"a", "2"}, {"A", "3"}}},
	"NATS/1.0\r\nA:\r\nB: x:y\r\n\r\n":            {fields: []field{{"A", ""}, {"B", "x:y"}}},
	"NATS/1.0\r\njunk\r\n: v\r\nA: 1\r\n\r\n":     {fields: []field{{"A", "1"}}},
	"NATS/1.0\r\nA: 1\r\n\r\nHidden: yes\r\n\r\n": {fields: []field{{"A", "1"}}},
	"NATS/1.0\nA: 1\n\n":                          {fields: []field{{"A", "1"}}},
	"NATS/1.0\r\nA: 1":                            {fields: []field{{"A", "1"}}},
	"A: 1\r\n\r\n":                                {fields: []field{{"A", "1"}}},
}

func TestHeaderReadsBlocks(t *testing.T) {
	t.Parallel()
	for block, want := range blocks {
		h := msg.ParseHeader(block)
		code, description := h.Status()
		assert.Equal(t, want.code, code, "%q", block)
		assert.Equal(t, want.description, description, "%q", block)
		assert.Equal(t, append([]field{}, want.fields...), fields(h), "%q", block)
		assert.Equal(t, block, h.String())
	}
}

func TestHeaderWireForm(t *testing.T) {
	t.Parallel()
	var h msg.Header
	h.Set("X-Key", "v")
	assert.Equal(t, "NATS/1.0\r\nX-Key: v\r\n\r\n", h.String())
	h.Set("Status", "200")
	assert.Equal(t, "NATS/1.0\r\nX-Key: v\r\nStatus: 200\r\n\r\n", h.String())
	h.Del("X-Key")
	h.Del("Status")
	assert.Empty(t, h.String(), "a message with no fields left goes without a header")
}

func TestHeaderKeepsTheFirstInvalidFieldAsAnError(t *testing.T) {
	t.Parallel()
	var h msg.Header
	h.Set("A", "1")
	require.NoError(t, h.Err())
	h.Set("A", "secret\r\nB: 2")
	h.Add("no spaces", "3")
	h.Add("C", "4")
	assert.Equal(t, []field{{"A", "1"}, {"C", "4"}}, fields(h))
	require.ErrorIs(t, h.Err(), msg.ErrInvalidHeader)
	assert.Contains(t, h.Err().Error(), `"A"`)
	assert.NotContains(t, h.Err().Error(), "secret")
}

func TestHeaderActsAsAListOfFields(t *testing.T) {
	t.Parallel()
	keys := rapid.SampledFrom([]string{"A", "a", "AA", "Status", "NATS/1.0"})
	values := rapid.StringMatching(`[ \t:xé]{0,4}`)
	rapid.Check(t, func(t *rapid.T) {
		var h, kept msg.Header
		model, keptModel := []field{}, []field{}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				key, value := keys.Draw(t, "key"), values.Draw(t, "value")
				h.Add(key, value)
				model = append(model, field{key, strings.Trim(value, " \t")})
			},
			"set": func(t *rapid.T) {
				key, value := keys.Draw(t, "key"), values.Draw(t, "value")
				h.Set(key, value)
				model = append(without(model, key), field{key, strings.Trim(value, " \t")})
			},
			"del": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				h.Del(key)
				model = without(model, key)
			},
			"copy": func(*rapid.T) { kept, keptModel = h, slices.Clone(model) },
			"": func(t *rapid.T) {
				require.Equal(t, model, fields(h))
				require.Equal(t, keptModel, fields(kept))
				key := keys.Draw(t, "read")
				var want []string
				for _, f := range model {
					if f.key == key {
						want = append(want, f.value)
					}
				}
				require.Equal(t, want, h.Values(key))
				require.Equal(t, append(want, "")[0], h.Get(key))
			},
		})
	})
}

func TestHeaderReadsDoNotAllocate(t *testing.T) {
	block := strings.Clone("NATS/1.0 100 Idle Heartbeat\r\nA: 1\r\nB: 22\r\n\r\n")
	var read int
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		h := msg.ParseHeader(block)
		read, _ = h.Status()
		read += len(h.Get("B")) + len(h.Get("missing"))
		for _, value := range h.All() {
			read += len(value)
		}
	}))
	assert.Equal(t, 105, read)
}

// FuzzHeader edits any block that a publisher could send. An edit changes what it
// names and nothing else.
func FuzzHeader(f *testing.F) {
	for block := range blocks {
		f.Add(block, "A", "new")
	}
	f.Add("NATS/1.0\r\n\r\n", "A", "x\r\nB: y")
	f.Fuzz(func(t *testing.T, block, key, value string) {
		original := msg.ParseHeader(block)
		before := fields(original)
		added, set, deleted := original, original, original
		added.Add(key, value)
		set.Set(key, value)
		deleted.Del(key)

		require.Equal(t, without(before, key), fields(deleted))
		if added.Err() != nil {
			require.Equal(t, block, added.String())
			require.Equal(t, block, set.String())
			return
		}
		fresh := field{key, strings.Trim(value, " \t")}
		require.Equal(t, append(without(before, key), fresh), fields(set))
		require.Equal(t, append(before, fresh), fields(added))
		wantCode, wantDescription := original.Status()
		for _, h := range []msg.Header{added, set} {
			code, description := h.Status()
			require.Equal(t, wantCode, code)
			require.Equal(t, wantDescription, description)
			require.True(t, strings.HasPrefix(h.String(), "NATS/1.0") && strings.HasSuffix(h.String(), "\r\n\r\n"), "%q", h)
		}
	})
}
