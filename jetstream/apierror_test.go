package jetstream

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/msg"
)

func TestAPIErrorMatchesByCode(t *testing.T) {
	t.Parallel()
	for named, codes := range map[error][]int{
		ErrWrongLastSeq:          {10071, 10164},
		ErrConsumerNotFound:      {10014, 10149},
		ErrConsumerExists:        {10148, 10013, 10105},
		ErrUnavailable:           {10008, 10163},
		ErrMsgTooLarge:           {10054, 10097},
		ErrMsgNotFound:           {10037, 10043},
		ErrNotEnabled:            {10076, 10039},
		ErrStreamOffline:         {10118, 10194},
		ErrConsumerOffline:       {10119, 10195},
		ErrInsufficientResources: {10023, 10002, 10028, 10047},
	} {
		for _, code := range codes {
			err := fmt.Errorf("wrapped: %w", &APIError{ErrCode: code, Description: "any text"})
			assert.ErrorIs(t, err, named)
			assert.ErrorIs(t, err, &APIError{ErrCode: code})
			assert.NotErrorIs(t, err, ErrStreamNotFound)
		}
	}
}

func TestAFailureToStoreIsTooLargeOnlyIfItSaysSo(t *testing.T) {
	t.Parallel()
	assert.ErrorIs(t, &APIError{Code: 503, ErrCode: 10077, Description: "message too large"}, ErrMsgTooLarge)
	assert.NotErrorIs(t, &APIError{Code: 503, ErrCode: 10077, Description: "maximum bytes exceeded"}, ErrMsgTooLarge)
}

func TestADroppedDirectGetMayBeRepeated(t *testing.T) {
	t.Parallel()
	_, _, err := parseDirect(&msg.Msg{Header: msg.ParseHeader("NATS/1.0 429 Too Many Requests\r\n\r\n")})
	assert.ErrorIs(t, err, ErrTooManyRequests)
	assert.True(t, IsTransient(err))
}
