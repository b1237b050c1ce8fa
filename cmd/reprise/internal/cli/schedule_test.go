package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestScheduleShowsDelaysAndTotals(t *testing.T) {
	t.Parallel()
	o := offline(t)
	assert.Equal(t, []string{
		"From 30s, times 3, up to 4m.", "", "ATTEMPT DELAY BEFORE IT TOTAL", "1 0s 0s", "2 30s 30s", "3 1m30s 2m", "4 4m 6m", "5 4m 10m",
	}, words(o.ok("schedule", "--base", "30s", "--factor", "3", "--max", "4m", "-n", "5")))
	assert.Equal(t, []string{"2 1h 1h", "3 1d 1d1h", "4 1d 2d1h"}, words(o.ok("schedule", "--delays", "1h, 1d", "-n", "4"))[4:])
	assert.Contains(t, words(o.ok("schedule")), "3 1.6s to 2s 2.4s to 3s", "the default policy has jitter")
	assert.Contains(t, words(o.ok("schedule", "--delays", "100000d")), "10 100000d 292 years or more")
	assert.JSONEq(t, `[
		{"attempt": 1, "min_delay_ms": 0, "max_delay_ms": 0, "min_total_ms": 0, "max_total_ms": 0},
		{"attempt": 2, "min_delay_ms": 300, "max_delay_ms": 1000, "min_total_ms": 300, "max_total_ms": 1000},
		{"attempt": 3, "min_delay_ms": 600, "max_delay_ms": 2000, "min_total_ms": 900, "max_total_ms": 3000}
	]`, o.ok("schedule", "--jitter", "0.7", "-n", "3", "--json"))
}

func TestAFaultyCommandLineExitsWith2(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		`did you mean "schedule"?`:       {"shedule"},
		`unknown command "lst"`:          {"dlq", "lst"},
		`unknown command "csh"`:          {"completion", "csh"},
		`unknown flag: --\x1b[2J`:        {"schedule", "--\x1b[2J"},
		"with its unit":                  {"schedule", "--base", "5"},
		"a fifth is 0.2":                 {"schedule", "--jitter", "20"},
		"--factor must be":               {"schedule", "--factor", "NaN"},
		"--attempts must be":             {"schedule", "-n", "0"},
		"[base delays] were all set":     {"schedule", "--base", "1s", "--delays", "1s"},
		"STREAM is missing":              {"backlog"},
		`unexpected argument "more"`:     {"doctor", "ORDERS", "billing", "more"},
		"a time with its zone":           {"dlq", "list", "ORDERS", "--since", "2026-03-01 09:00:00"},
		"--rate must be":                 {"dlq", "replay", "ORDERS", "--rate", "-1"},
		`"first" is not an ID`:           {"dlq", "show", "ORDERS", "first"},
		`--consumer" flag: it is empty`:  {"dlq", "purge", "ORDERS", "--yes", "--consumer", ""},
		"only once":                      {"dlq", "purge", "ORDERS", "--yes", "--id", "1", "--id", "2"},
		"CONSUMER is missing":            {"retries", "list", "ORDERS"},
		"want one of parked, snoozed":    {"retries", "list", "ORDERS", "billing", "--state", "late"},
		"a number from 1":                {"retries", "cancel", "ORDERS", "billing", "--yes", "--seq", "0"},
		"a time from now":                {"retries", "now", "ORDERS", "billing", "--due-before", "soon"},
		"--due-from must be before":      {"retries", "list", "ORDERS", "billing", "--due-from", "5m", "--due-before", "-5m"},
		"either a retry's ID or --seq":   {"retries", "show", "ORDERS", "billing", "1", "--seq", "1"},
		"give --yes to cancel":           {"retries", "cancel", "ORDERS", "billing"},
		"KEY is empty":                   {"keys", "pause", "ORDERS", "billing", ""},
		"--server is empty":              {"backlog", "ORDERS", "--server", ""},
		"--since must be before --until": {"dlq", "list", "ORDERS", "--since", "1h", "--until", "2h"},
	} {
		complaint := offline(t).fails(2, args...)
		assert.Contains(t, complaint, want)
		assert.Contains(t, complaint, "--help'.")
	}
}

func TestVersionHelpAndCompletionScripts(t *testing.T) {
	t.Parallel()
	o := offline(t)
	o.vars["NATS_PASSWORD"] = "hunter2"
	assert.Regexp(t, `^reprise \d+\.\d+\.\d+\S*\n$`, o.ok("--version"))
	help := o.ok()
	assert.Contains(t, help, "$NATS_PASSWORD")
	assert.NotContains(t, help, "hunter2")
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		assert.Contains(t, o.ok("completion", shell), "__complete", shell)
	}
}
