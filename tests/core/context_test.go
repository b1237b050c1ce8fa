package core_test

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natscontext"
)

// These tests set the environment, so none is parallel.

type fields = map[string]string

// saveContexts gives the test a home of its own, with the given contexts. It returns the folder of the nats command.
func saveContexts(t *testing.T, contexts map[string]fields) string {
	t.Helper()
	home := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", home)
	t.Setenv("NATS_CONTEXT", "")
	require.NoError(t, os.MkdirAll(filepath.Join(home, "nats", "context"), 0o700))
	for name, content := range contexts {
		text, err := json.Marshal(content)
		require.NoError(t, err)
		rewrite(t, filepath.Join(home, "nats", "context", name+".json"), string(text))
	}
	return filepath.Join(home, "nats")
}

func TestEachSecretOfAContextMayBeAReference(t *testing.T) {
	operatorConfig, account := newOperator(t)
	user := newMember(t, account, 0)
	claims := jwt.NewUserClaims(user.public)
	claims.BearerToken = true
	passwords := serve(t, `authorization { user: me, password: "a:b $c" }`).URL()
	tokens := serve(t, `authorization { token: right }`).URL()
	keys := serve(t, fmt.Sprintf(`authorization { users: [{nkey: %s}] }`, user.public)).URL()
	operator := serve(t, operatorConfig).URL()

	variables := 0
	for form, refer := range map[string]func(secret string) string{
		"env": func(secret string) string {
			variables++
			t.Setenv(fmt.Sprint("SECRET_", variables), secret)
			return fmt.Sprint("ENV://SECRET_", variables)
		},
		"file": func(secret string) string { return "file://" + writeFile(t, secret+"\n") },
		"file from Windows": func(secret string) string {
			return "file://" + writeFile(t, inUTF16(secret+"\r\n", binary.LittleEndian))
		},
		"embedded": func(secret string) string { return "data:;base64," + base64.StdEncoding.EncodeToString([]byte(secret)) },
	} {
		contexts := map[string]fields{
			"literal":  {"url": passwords, "user": "me", "password": "a:b $c"},
			"password": {"url": passwords, "user": "me", "password": refer("a:b $c")},
			"token":    {"url": tokens, "token": refer("right"), "password": "env://LEFT_OVER"},
			"nkey":     {"url": keys, "nkey": refer(user.seed)},
			"creds":    {"url": operator, "creds": refer(user.creds), "nkey": "unused"},
			"jwt":      {"url": operator, "user_jwt": refer(user.jwt), "user_seed": refer(user.seed)},
			"bearer":   {"url": operator, "user_jwt": refer(account.issue(t, claims))},
		}
		saveContexts(t, contexts)
		for name := range contexts {
			saved, err := natscontext.Load(t.Context(), name)
			require.NoError(t, err, "%s by %s", name, form)
			_, err = dial(t, saved.URLs, *saved.Config)
			assert.NoError(t, err, "%s by %s", name, form)
		}
	}
}

func TestAReferenceThatCannotBeFollowedIsRefused(t *testing.T) {
	for cause, content := range map[string]fields{
		`"password": references with the scheme "op" are not`: {"user": "me", "password": "op://vault/hunter2"},
		`"token": references with the scheme "vault" are not`: {"token": "vault://hunter2"},
		`"creds": references with the scheme "op" are not`:    {"creds": "op://hunter2"},
		`variable "NOT_SET_ANYWHERE" is not set`:              {"user_seed": "env://NOT_SET_ANYWHERE"},
		`"user_jwt": its file: open`:                          {"user_jwt": "file://" + filepath.Join(t.TempDir(), "missing")},
		"its file reference is empty":                         {"token": "file://" + writeFile(t, "\n")},
		`"nkey": an embedded value must be`:                   {"nkey": "data:,hunter2"},
		`"key": it must be the path of a file`:                {"key": "data:;base64,hunter2"},
		"SOCKS proxy":                                         {"socks_proxy": "me:hunter2@host"},
	} {
		saveContexts(t, map[string]fields{"c": content})
		_, err := natscontext.Load(t.Context(), "c")
		require.ErrorIs(t, err, reprise.ErrInvalidConfig)
		assert.ErrorContains(t, err, cause)
		assert.NotRegexp(t, "hunter2| --", err.Error(), "neither a secret nor the command's flags")
	}
}

func TestWhichContextIsLoaded(t *testing.T) {
	folder := saveContexts(t, map[string]fields{
		"a": {"url": "me:hunter2@a", "token": "hunter2", "jetstream_domain": "hub", "inbox_prefix": "mine", "ca": "ca.pem"},
		"b": {},
	})
	t.Setenv("NATS_URL", "ignored")
	for name, cause := range map[string]string{"": "none is selected; the saved ones are a, b", "c": `"c"; the saved ones are a, b`} {
		_, err := natscontext.Load(t.Context(), name)
		assert.ErrorIs(t, err, natscontext.ErrNotFound)
		assert.ErrorContains(t, err, cause)
	}

	rewrite(t, filepath.Join(folder, "context.txt"), "a")
	saved, err := natscontext.Load(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, &natscontext.Context{
		Name: "a", URLs: "me:hunter2@a", JetStream: &jetstream.Config{Domain: "hub"},
		Config: &reprise.Config{Auth: reprise.Auth{Token: "hunter2"}, InboxPrefix: "mine", TLS: &reprise.TLS{CAFile: "ca.pem"}},
	}, saved)
	encoded, err := json.Marshal(saved)
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v %s", saved, *saved, saved, encoded), "hunter2")

	t.Setenv("NATS_CONTEXT", "b")
	saved, err = natscontext.Load(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, []string{"b", "nats://127.0.0.1:4222"}, []string{saved.Name, saved.URLs})
}
