package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/natstest"
)

func TestLockedAccountKeepsItsOrderAndHoldsUpNoOther(t *testing.T) {
	natstest.SkipBelow(t, "2.12")
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	for _, account := range accounts {
		var balances []string
		for _, match := range regexp.MustCompile(account+`.*balance (.*)`).FindAllStringSubmatch(out.String(), -1) {
			balances = append(balances, match[1])
		}
		assert.Equal(t, []string{"100", "30", "80", "0"}, balances, account)
	}
	assert.Contains(t, out.String(), "locked  -70  attempt 2: the account is locked")
	assert.True(t, strings.HasSuffix(out.String(), "locked  -70  balance 30\nlocked  +50  balance 80\nlocked  -80  balance 0\n"), out.String())
}
