package jetstream

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/msg"
)

var stream212 = &StreamConfig{Name: "S", Metadata: map[string]string{"_nats.level": "2"}}

func TestABatchRefusesAMessageThatCanNeverFollowTheFirst(t *testing.T) {
	first := OutgoingMsg{Subject: "s.a", Options: &PublishOptions{ID: "x", ExpectLastSeq: new(uint64), ExpectLastSubjectSeq: new(uint64)}}
	for name, c := range map[string]struct {
		subject string
		options PublishOptions
		want    error
	}{
		"the same ID":               {"s.b", PublishOptions{ID: "x"}, ErrInvalidConfig},
		"the same ID in the header": {"s.b", PublishOptions{Header: msg.ParseHeader("NATS/1.0\r\nNats-Msg-Id: x\r\n\r\n")}, ErrInvalidConfig},
		"the stream's last":         {"s.b", PublishOptions{ExpectLastSeq: new(uint64(1))}, ErrInvalidConfig},
		"its own subject's last":    {"s.a", PublishOptions{ExpectLastSubjectSeq: new(uint64(1))}, ErrInvalidConfig},
		"the first subject's last":  {"s.b", PublishOptions{ExpectLastSubjectSeq: new(uint64(1)), ExpectLastSubject: "s.a"}, ErrInvalidConfig},
		"a newer server's option":   {"s.b", PublishOptions{Schedule: &Schedule{Target: "s.c", Cron: "@hourly"}}, ErrUnsupported},
		"another subject's last":    {"s.a", PublishOptions{ID: "y", ExpectLastSubjectSeq: new(uint64), ExpectLastSubject: "s.b"}, nil},
	} {
		_, err := newAtomicBatch("b", stream212, []OutgoingMsg{first, {Subject: c.subject, Options: &c.options}}, 0)
		assert.ErrorIs(t, err, c.want, name)
	}
}

func TestCountersAreKeptFromABatchThatWouldBreakThem(t *testing.T) {
	for version, want := range map[string]error{
		"2.12.11": ErrUnsupported, "2.12.12": nil, "2.14.2": ErrUnsupported, "2.14.3": nil, "2.15.0-RC.1": nil, "3.0.0": nil,
	} {
		cfg := StreamConfig{AllowAtomicPublish: true, AllowMsgCounter: true, Replicas: 1, Metadata: map[string]string{"_nats.ver": version}}
		assert.ErrorIs(t, cfg.checkTakesBatches(), want, version)
		cfg.Replicas = 3
		assert.NoError(t, cfg.checkTakesBatches(), version)
	}
}

func TestTheRoomOfATieredAccountIsThatOfItsTierForOneReplica(t *testing.T) {
	account := AccountInfo{Tiers: map[string]AccountUsage{
		"R1": {Storage: 30, Limits: AccountLimits{MaxStorage: 100, MaxMemory: -1}},
		"R3": {Storage: 900, Limits: AccountLimits{MaxStorage: 1000}},
	}}
	assert.EqualValues(t, 70, account.freeForOneReplica(FileStorage))
	assert.Equal(t, int64(noLimit), account.freeForOneReplica(MemoryStorage))
}

func TestOnlyTheAckOfTheWholeBatchIsASuccess(t *testing.T) {
	b, err := newAtomicBatch("b", stream212, []OutgoingMsg{{Subject: "s.a"}, {Subject: "s.a"}}, 0)
	require.NoError(t, err)
	for _, c := range []struct {
		index  int
		answer string
		want   error
	}{
		{0, ``, nil},
		{0, `{"stream":"S","seq":1}`, ErrInvalidReply},
		{0, `{"stream":"S","error":{"code":429,"err_code":10210}}`, ErrTooManyRequests},
		{1, `{"stream":"S","seq":2,"batch":"b","count":2}`, nil},
		{1, `{"stream":"S","seq":2,"batch":"b","count":1}`, ErrInvalidReply},
		{1, `{"stream":"S","seq":2}`, ErrInvalidReply},
		{1, `{"stream":"T","error":{"code":400,"err_code":10176}}`, ErrWrongStream},
		{1, `{}`, ErrInvalidReply},
		{1, ``, ErrInvalidReply},
	} {
		_, err := b.readAnswer(c.index, []byte(c.answer))
		assert.ErrorIs(t, err, c.want, "message %d: %s", c.index+1, c.answer)
	}
}
