package jetstream

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/msg"
)

func withFields(fields string) *Msg {
	return new(Msg).With(&msg.Msg{Header: msg.ParseHeader("NATS/1.0\r\n" + fields + "\r\n\r\n")}, msg.Metadata{})
}

func TestNotBeforeIsOneHeaderField(t *testing.T) {
	o := PublishOptions{NotBefore: time.Date(2030, 1, 31, 9, 0, 0, 5, time.FixedZone("", 3600))}
	o.Header.Set("Reprise-Not-Before", "stale")
	h, err := o.header()
	require.NoError(t, err)
	assert.Equal(t, "NATS/1.0\r\nReprise-Not-Before: 2030-01-31T08:00:00.000000005Z\r\n\r\n", h.String())

	_, err = (&PublishOptions{NotBefore: time.Unix(time.Now().UnixMilli(), 0)}).header()
	assert.ErrorIs(t, err, ErrInvalidConfig)
	assert.ErrorContains(t, err, "year")
}

func TestNotBeforeAsOtherClientsWriteIt(t *testing.T) {
	eight := time.Date(2030, 1, 31, 8, 0, 0, 0, time.UTC)
	for fields, want := range map[string]time.Time{
		"Other: 2030-01-31T08:00:00Z":                                                          {},
		"Reprise-Not-Before:2030-01-31T08:00:00Z ":                                             eight,
		"reprise-not-before: 2030-01-31T09:00:00+01:00":                                        eight,
		"Reprise-Not-Before: 2030-01-31T08:00:00.250Z":                                         eight.Add(250 * time.Millisecond),
		"Reprise-Not-Before: 2030-01-31T08:00:00Z\r\nReprise-Not-Before: 2029-01-31T08:00:00Z": eight,
	} {
		got, err := withFields(fields).NotBefore()
		assert.NoError(t, err, fields)
		assert.True(t, want.Equal(got), "%s: %v", fields, got)
	}
	for _, value := range []string{"", "1896076800", "2030-01-31", "2030-01-31T08:00:00", "2030-02-31T08:00:00Z", "\x1b[2J"} {
		_, err := withFields("Reprise-Not-Before: " + value).NotBefore()
		require.ErrorContains(t, err, "must be a time such as", value)
		assert.NotContains(t, err.Error(), "\x1b")
	}
}
