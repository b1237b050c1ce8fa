package profile

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// account is a user's home and environment.
type account map[string]string

func newAccount(t *testing.T, files map[string]string) account {
	t.Helper()
	home := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(home, ".config/nats/context"), 0o700))
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(home, ".config/nats", name), []byte(text), 0o600))
	}
	return account{"HOME": home}
}

func (a account) getenv(name string) string { return a[name] }

func (a account) resolve(t *testing.T, flags Profile) Profile {
	t.Helper()
	p, err := Resolve(t.Context(), flags, false, a.getenv)
	require.NoError(t, err)
	return p
}

func TestFlagsComeBeforeTheEnvironmentAndThatBeforeAContext(t *testing.T) {
	t.Parallel()
	a := newAccount(t, map[string]string{
		"context.txt":        "selected\n",
		"context/named.json": `{"url": "named"}`, "context/flagged.json": `{"url": "flagged"}`,
		"context/selected.json": `{"url": "selected", "ca": "ca", "cert": "cert", "key": "key", "tls_first": true,
			"jetstream_domain": "hub", "inbox_prefix": "mine", "user_jwt": "jwt", "color_scheme": "red"}`,
	})
	assert.Equal(t, Profile{
		URL: "selected", CA: "ca", Cert: "cert", Key: "key", TLSFirst: true, Domain: "hub", InboxPrefix: "mine",
		Identity: Identity{JWT: "jwt"}, Context: "selected",
	}, a.resolve(t, Profile{}))
	assert.Empty(t, a.resolve(t, Profile{APIPrefix: "other"}).Domain)

	a["NATS_CONTEXT"] = "named"
	assert.Equal(t, "named", a.resolve(t, Profile{}).URL)
	assert.Equal(t, "flagged", a.resolve(t, Profile{Context: "flagged"}).URL)
	assert.Equal(t, "flagged", a.resolve(t, Profile{Context: filepath.Join(a["HOME"], ".config/nats/context/flagged.json")}).URL)
	none, err := Resolve(t.Context(), Profile{}, true, a.getenv)
	require.NoError(t, err)
	assert.Equal(t, Profile{URL: DefaultURL}, none)

	a["NATS_URL"] = "environment"
	assert.Equal(t, "environment", a.resolve(t, Profile{Context: "flagged"}).URL)
	assert.Equal(t, "flag", a.resolve(t, Profile{URL: "flag"}).URL)

	elsewhere := account{"HOME": t.TempDir(), "XDG_CONFIG_HOME": filepath.Join(a["HOME"], ".config")}
	assert.Equal(t, "selected", elsewhere.resolve(t, Profile{}).URL)
	assert.Equal(t, Profile{URL: DefaultURL}, account{}.resolve(t, Profile{}))
}

func TestWaysToLogInAreNotMixed(t *testing.T) {
	t.Parallel()
	a := newAccount(t, map[string]string{"context.txt": "c", "context/c.json": `{"user": "saved", "password": "secret"}`})
	for given, want := range map[Identity]Identity{
		{}:                {User: "saved", Password: "secret"},
		{Password: "new"}: {User: "saved", Password: "new"},
		{Creds: "file"}:   {Creds: "file"},
		{User: "alone"}:   {Token: "alone"},
	} {
		assert.Equal(t, want, a.resolve(t, Profile{Identity: given}).Identity)
	}
	a["NATS_PASSWORD"], a["NATS_CREDS"] = "exported", "file"
	assert.Equal(t, Identity{User: "me", Password: "exported"}, a.resolve(t, Profile{Identity: Identity{User: "me"}}).Identity)
}

func TestOnlyTheReferencesThatAreUsedAreFollowed(t *testing.T) {
	t.Parallel()
	a := newAccount(t, map[string]string{"context.txt": "c", "context/c.json": `{"user": "saved", "password": "op://vault/item"}`})
	assert.Equal(t, Identity{User: "saved", Password: "env://literal"}, a.resolve(t, Profile{Identity: Identity{Password: "env://literal"}}).Identity)
	assert.Equal(t, Identity{Token: "t"}, a.resolve(t, Profile{Identity: Identity{Token: "t"}}).Identity)
	_, err := Resolve(t.Context(), Profile{}, false, a.getenv)
	assert.ErrorContains(t, err, `the scheme "op"`)
}

func TestContextsFromWindowsAreRead(t *testing.T) {
	t.Parallel()
	a := newAccount(t, map[string]string{
		"context.txt":       "\xff\xfep\x00r\x00o\x00d\x00\r\x00\n\x00",
		"context/prod.json": "\ufeff{\r\n  \"url\": \"prod\",\r\n  \"creds\": \"~/my.creds\", \"ca\": \"$CERTS/ca.pem\"\r\n}\r\n",
	})
	a["CERTS"] = "/certs"
	assert.Equal(t, Profile{
		URL: "prod", CA: "/certs/ca.pem", Identity: Identity{Creds: filepath.Join(a["HOME"], "my.creds")}, Context: "prod",
	}, a.resolve(t, Profile{}))
}

func TestABadContextIsNamedWithoutItsSecrets(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"{\n\"password\": hunter2}":          "line 2 is not valid JSON",
		"":                                   "line 1 is not valid JSON",
		"null":                               "not a JSON object",
		`["hunter2"]`:                        "not a JSON object",
		`{"password": 2222}`:                 `"password" must be a string`,
		`{"creds": "data:;base64,hunter2"}`:  "valid base64",
		`{"nsc": "--hunter2"}`:               "must begin with nsc://",
		`{"socks_proxy": "me:hunter2@host"}`: "SOCKS proxy",
		`{"windows_cert_store": "user"}`:     "--tlscert",
	} {
		a := newAccount(t, map[string]string{"context/c.json": text})
		_, err := Resolve(t.Context(), Profile{Context: "c"}, false, a.getenv)
		require.ErrorContains(t, err, want)
		assert.NotRegexp(t, "hunter2|'h'|number", err.Error())
	}
	a := newAccount(t, map[string]string{"context.txt": "gone", "context/a.json": "{}", "context/b.json": "{}", "up.json": "{}"})
	for _, name := range []string{"", "../up"} {
		_, err := Resolve(t.Context(), Profile{Context: name}, false, a.getenv)
		assert.ErrorContains(t, err, "the saved ones are a, b; choose with --context")
	}
}

func TestNSCFillsWhatTheContextLeavesOpen(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the stand-in for nsc is a shell script")
	}
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	a := newAccount(t, map[string]string{
		"context/list.json": `{"nsc": "nsc://list"}`, "context/one.json": `{"creds": "nsc://one"}`,
		"context/own.json": `{"nsc": "nsc://list", "url": "own"}`, "context/bad.json": `{"nsc": "nsc://bad"}`,
	})
	_, err := Resolve(t.Context(), Profile{Context: "list"}, false, a.getenv)
	require.ErrorContains(t, err, "needs the nsc program")

	require.NoError(t, os.WriteFile(filepath.Join(bin, "nsc"), []byte(`#!/bin/sh
case "$*" in
"generate profile nsc://list") echo '{"user_creds": "/c", "operator": {"service": ["a", "b"]}}' ;;
"generate profile nsc://one") echo '{"user_creds": "/c", "operator": {"service": "a"}}' ;;
*) echo "no such operator" >&2; exit 1 ;;
esac`), 0o700))
	for name, url := range map[string]string{"list": "a,b", "one": "a", "own": "own"} {
		assert.Equal(t, Profile{URL: url, Identity: Identity{Creds: "/c"}, Context: name}, a.resolve(t, Profile{Context: name}))
	}
	_, err = Resolve(t.Context(), Profile{Context: "bad"}, false, a.getenv)
	assert.ErrorContains(t, err, "no such operator")
}
