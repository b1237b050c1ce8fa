package object

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLargestChunk(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		info Info
		want uint64
	}{
		"one short chunk":        {Info{Size: 10, Chunks: 1, ChunkSize: 100}, 10},
		"a full and a short one": {Info{Size: 110, Chunks: 2, ChunkSize: 100}, 100},
		"all short":              {Info{Size: 110, Chunks: 11, ChunkSize: 100}, 10},
		"no chunk size":          {Info{Size: 11, Chunks: 2}, 6},
	} {
		assert.Equal(t, c.want, largestChunk(&c.info), name)
	}
}
