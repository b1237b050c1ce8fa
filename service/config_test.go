package service

import (
	"context"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
)

func echo(_ context.Context, request *msg.Msg) (*msg.Msg, error) { return request, nil }

func TestVersionsFollowSemanticVersioning(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"0.0.0", "10.20.30", "1.0.0-rc.1", "1.0.0-0a.0", "1.0.0+007", "1.0.0-x-y.2+a-b.c"} {
		_, err := New(Config{Name: "stock", Version: version})
		assert.NoError(t, err, version)
	}
	for _, version := range []string{"", "1", "1.2", "v1.2.3", "1.2.3.4", "01.2.3", "1.2.3-", "1.2.3-01", "1.2.3-a..b", "1.2.3+", "1.2.3\n"} {
		_, err := New(Config{Name: "stock", Version: version})
		assert.ErrorContains(t, err, "not a semantic version", version)
	}
}

func TestBadSettingsAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	sound := Config{Name: "stock", Version: "1.0.0"}
	for _, c := range []struct {
		cfg       Config
		endpoints []Endpoint
		want      string
	}{
		{Config{Version: "1.0.0"}, nil, `service "": the Name must`},
		{Config{Name: "a.b", Version: "1.0.0"}, nil, `service "a.b": the Name must`},
		{Config{Name: strings.Repeat("a", 256), Version: "1.0.0"}, nil, "1 to 255"},
		{Config{Name: "a", Version: "1.0.0", Queue: "two words"}, nil, `queue "two words"`},
		{Config{Name: "a", Version: "1.0.0", DiscoveryPrefix: "srv.*"}, nil, "DiscoveryPrefix"},
		{Config{Name: "a", Version: "1.0.0", DiscoveryPrefix: "srv."}, nil, "empty token"},
		{sound, []Endpoint{{Name: "a.b", Handler: echo}}, `endpoint "a.b": the Name must`},
		{sound, []Endpoint{{Name: "a"}}, "no Handler"},
		{sound, []Endpoint{{Name: "a", Handler: JSON[int, int](nil)}}, "no Handler"},
		{sound, []Endpoint{{Name: "a", Handler: echo, Concurrency: -1}}, "Concurrency is negative"},
		{sound, []Endpoint{{Name: "a", Handler: echo, Concurrency: math.MaxInt}}, "Concurrency is above 100000"},
		{sound, []Endpoint{{Name: "a", Handler: echo, Timeout: -1}}, "Timeout is negative"},
		{sound, []Endpoint{{Name: "a", Handler: echo, Subject: "a b"}}, "white space"},
		{sound, []Endpoint{{Name: "a", Handler: echo, Group: Group{Prefix: "v1.>"}}}, `">" must be the last token`},
		{sound, []Endpoint{{Name: "a", Handler: echo, Group: Group{Queue: "*"}}}, `queue "*"`},
		{sound, []Endpoint{{Name: "a", Handler: echo}, {Name: "b", Subject: "a", Handler: echo}}, `"a" and "b" would split`},
		{sound, []Endpoint{{Name: "a", Subject: "x.*", Handler: echo}, {Name: "b", Subject: "x.y", Handler: echo}}, "would split"},
		{sound, []Endpoint{{Name: "a", Subject: "x.y", Handler: echo}, {Name: "b", Subject: "x.>", Handler: echo}}, "would split"},
	} {
		_, err := New(c.cfg, c.endpoints...)
		assert.ErrorIs(t, err, reprise.ErrInvalidConfig, c.want)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestTheNearestQueueGroupApplies(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ service, group, endpoint, want string }{
		{"", "", "", "q"},
		{"s", "", "", "s"},
		{"s", "g", "", "g"},
		{"s", "g", "e", "e"},
		{NoQueue, "", "", ""},
		{NoQueue, "g", "", "g"},
		{"s", NoQueue, "", ""},
		{"s", NoQueue, "e", "e"},
		{"s", "g", NoQueue, ""},
	} {
		s, err := New(Config{Name: "stock", Version: "1.0.0", Queue: c.service},
			Endpoint{Name: "level", Handler: echo, Group: Group{Queue: c.group}, Queue: c.endpoint})
		require.NoError(t, err)
		assert.Equal(t, c.want, s.Info().Endpoints[0].Queue, "%+v", c)
	}
}

func TestMetadataCannotBeChangedFromOutside(t *testing.T) {
	t.Parallel()
	given := map[string]string{"region": "north"}
	s, err := New(Config{Name: "stock", Version: "1.0.0", Metadata: given}, Endpoint{Name: "level", Handler: echo, Metadata: given})
	require.NoError(t, err)
	for _, metadata := range []map[string]string{given, s.Info().Metadata, s.Info().Endpoints[0].Metadata, s.Stats().Metadata} {
		metadata["region"] = "south"
	}
	assert.Equal(t, "north", s.Info().Metadata["region"])
	assert.Equal(t, "north", s.Info().Endpoints[0].Metadata["region"])
}
