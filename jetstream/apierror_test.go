package jetstream

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPIErrorMatchesByCode(t *testing.T) {
	t.Parallel()
	for named, codes := range map[error][]int{
		ErrWrongLastSequence:     {10071, 10164},
		ErrConsumerNotFound:      {10014, 10149},
		ErrConsumerExists:        {10148, 10013, 10105},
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
