package jetstream

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMergeUnknown(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		cfg         StreamConfig
		field       string
		old, merged string // The field's value. An empty merged means that it is absent.
	}{
		"an unknown field stays":     {field: "novel", old: `[1,{"a":null}]`, merged: `[1,{"a":null}]`},
		"a cleared field goes":       {field: "description", old: `"old"`},
		"metadata is no struct":      {cfg: StreamConfig{Metadata: map[string]string{"b": "2"}}, field: "metadata", old: `{"a":"1"}`, merged: `{"b":"2"}`},
		"a dropped object goes":      {field: "republish", old: `{"dest":"x","novel":1}`},
		"zero limits keep the novel": {field: "consumer_limits", old: `{"max_ack_pending":5,"novel":1}`, merged: `{"novel":1}`},
		"an edited source keeps its own": {
			cfg:   StreamConfig{Sources: []StreamSource{{Name: "NEW"}, {Name: "A", FilterSubject: "y"}}},
			field: "sources", old: `[{"name":"GONE","novel":1},{"name":"A","filter_subject":"x","novel":2}]`,
			merged: `[{"name":"NEW"},{"name":"A","filter_subject":"y","novel":2}]`,
		},
		"sources of one stream are told apart": {
			cfg:   StreamConfig{Sources: []StreamSource{{Name: "A", FilterSubject: "z"}, {Name: "A", FilterSubject: "x"}}},
			field: "sources", old: `[{"name":"A","filter_subject":"x","novel":1},{"name":"A","filter_subject":"y","novel":2}]`,
			merged: `[{"name":"A","filter_subject":"z","novel":2},{"name":"A","filter_subject":"x","novel":1}]`,
		},
		"a namesake in another domain gets nothing": {
			cfg:   StreamConfig{Sources: []StreamSource{{Name: "A"}}},
			field: "sources", old: `[{"name":"A","external":{"api":"p"},"novel":1}]`, merged: `[{"name":"A"}]`,
		},
		"a transform is known by its filter": {
			cfg:   StreamConfig{Mirror: &StreamSource{Name: "A", SubjectTransforms: []SubjectTransform{{"b", "new"}}}},
			field: "mirror", old: `{"name":"A","subject_transforms":[{"src":"a","novel":1},{"src":"b","novel":2}]}`,
			merged: `{"name":"A","subject_transforms":[{"src":"b","dest":"new","novel":2}]}`,
		},
	} {
		whole, err := mergeUnknown(row.cfg, []byte(`{"`+row.field+`":`+row.old+`}`))
		require.NoError(t, err, name)
		if row.merged == "" {
			assert.NotContains(t, whole, row.field, name)
			continue
		}
		merged, err := json.Marshal(whole[row.field])
		require.NoError(t, err, name)
		assert.JSONEq(t, row.merged, string(merged), name)
	}
}
