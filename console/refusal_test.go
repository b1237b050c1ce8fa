package console

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWithoutDropsWholePartsOfAJoinedError(t *testing.T) {
	t.Parallel()
	cancelled := func(err error) bool { return errors.Is(err, context.Canceled) }
	a, b := errors.New("a"), errors.New("b")
	assert.NoError(t, without(nil, cancelled))
	assert.NoError(t, without(errors.Join(fmt.Errorf("%w, since %w", a, context.Canceled)), cancelled))
	assert.EqualError(t, without(errors.Join(errors.Join(context.Canceled, a), fmt.Errorf("%w and %w", a, b)), cancelled), "a\na and b")
}

func TestAnErrorIsDescribedOnOneLineWithoutRepeats(t *testing.T) {
	t.Parallel()
	err := errors.Join(fmt.Errorf("deadletter: open: %w", context.DeadlineExceeded), context.DeadlineExceeded, errors.New("retries: other"))
	assert.Equal(t, "open: no answer in time; other", describe(err))
}
