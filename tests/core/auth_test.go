package core_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func tokenFunc(token string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return token, nil }
}

func TestEachMethodIsAcceptedAndRefused(t *testing.T) {
	t.Parallel()
	user, stranger := newUser(t), newUser(t)
	operatorConfig, account := newOperator(t)
	good, outsider := newMember(t, account, 0), newMember(t, newKey(t, nkeys.PrefixByteAccount), 0)
	passwords := serve(t, `authorization { user: me, password: "s\"é\\cret" }`)
	tokens := serve(t, `authorization { token: right }`)
	keys := serve(t, fmt.Sprintf(`authorization { users: [{nkey: %s}] }`, user.public))
	operator := serve(t, operatorConfig)

	type auth = reprise.Auth
	load := func(a auth) auth {
		return auth{Token: "unused", Load: func(context.Context) (auth, error) { return a, nil }}
	}
	for name, row := range map[string]struct {
		server            server
		accepted, refused auth
	}{
		"password":       {passwords, auth{User: "me", Password: `s"é\cret`}, auth{User: "me", Password: "wrong"}},
		"token":          {tokens, auth{Token: "right"}, auth{}},
		"token callback": {tokens, auth{Token: "wrong", TokenFunc: tokenFunc("right")}, auth{Token: "right", TokenFunc: tokenFunc("wrong")}},
		"seed":           {keys, auth{Seed: user.seed, Sign: stranger.sign}, auth{Seed: stranger.seed}},
		"seed file":      {keys, auth{CredsFile: writeFile(t, user.seed)}, auth{CredsFile: writeFile(t, stranger.seed)}},
		"signer":         {keys, auth{NKey: user.public, Sign: user.sign}, auth{NKey: user.public, Sign: stranger.sign}},
		"JWT and seed":   {operator, auth{JWT: good.jwt, Seed: good.seed}, auth{JWT: good.jwt, Seed: stranger.seed}},
		"JWT and signer": {operator, auth{JWT: good.jwt, Sign: good.sign}, auth{JWT: outsider.jwt, Sign: outsider.sign}},
		"creds file":     {operator, auth{CredsFile: writeFile(t, good.creds), Seed: stranger.seed}, auth{CredsFile: writeFile(t, outsider.creds)}},
		"creds text":     {operator, auth{Creds: good.creds}, auth{Creds: newMember(t, account, 1).creds}},
		"loaded":         {operator, load(auth{Creds: good.creds}), load(auth{Creds: outsider.creds})},
	} {
		t.Run(name, func(t *testing.T) {
			connectWith(t, row.server.URL(), reprise.Config{Auth: row.accepted}).requireAlive()
			_, err := dial(t, row.server.URL(), reprise.Config{Auth: row.refused})
			assert.ErrorIs(t, err, reprise.ErrAuthorization)
		})
	}
}

func TestABearerJWTNeedsNoSeed(t *testing.T) {
	t.Parallel()
	config, account := newOperator(t)
	s, user := serve(t, config), newMember(t, account, 0)
	claims := jwt.NewUserClaims(user.public)
	claims.BearerToken = true
	bearer := account.issue(t, claims)
	decorated, err := jwt.DecorateJWT(bearer)
	require.NoError(t, err)

	for _, auth := range []reprise.Auth{
		{JWT: bearer},
		{Creds: string(decorated)},
		{CredsFile: writeFile(t, bearer+"\r\n")},
		{Load: func(context.Context) (reprise.Auth, error) { return reprise.Auth{JWT: bearer}, nil }},
	} {
		connectWith(t, s.URL(), reprise.Config{Auth: auth}).requireAlive()
	}
	_, err = dial(t, s.URL(), reprise.Config{Auth: reprise.Auth{JWT: user.jwt}})
	assert.ErrorIs(t, err, reprise.ErrAuthorization)
	assert.ErrorContains(t, err, "without a seed")
}

func TestCredentialsComeFromTheURLThenTheConfigThenAnotherURL(t *testing.T) {
	t.Parallel()
	s := serve(t, `authorization { token: right }`)
	down := refusing(t, s).URL()
	downAs := func(token string) string { return strings.Replace(down, "://", "://"+token+"@", 1) }
	for _, row := range []struct {
		urls, token string
		want        error
	}{
		{s.urlAs("right"), "wrong", nil},
		{s.urlAs("wrong"), "right", reprise.ErrAuthorization},
		{downAs("wrong") + "," + s.URL(), "right", nil},
		{downAs("right") + "," + s.URL(), "wrong", reprise.ErrAuthorization},
		{downAs("right") + "," + s.URL(), "", nil},
	} {
		_, err := dial(t, row.urls, reprise.Config{Auth: reprise.Auth{Token: row.token}})
		assert.ErrorIs(t, err, row.want, "%s with %q", row.urls, row.token)
	}
}

func TestACallbacksErrorIsReturned(t *testing.T) {
	t.Parallel()
	user, failure := newUser(t), errors.New("the vault is sealed")
	s := serve(t, fmt.Sprintf(`authorization { users: [{nkey: %s}] }`, user.public))
	for _, auth := range []reprise.Auth{
		{TokenFunc: func(context.Context) (string, error) { return "", failure }},
		{NKey: user.public, Sign: func(context.Context, []byte) ([]byte, error) { return nil, failure }},
		{Load: func(context.Context) (reprise.Auth, error) { return reprise.Auth{}, failure }},
	} {
		_, err := dial(t, s.URL(), reprise.Config{Auth: auth})
		assert.ErrorIs(t, err, failure)
	}
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func TestCredsFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	config, account := newOperator(t)
	s, user, retired := serve(t, config), newMember(t, account, 0), newMember(t, account, 1)
	lineEnds := func(end string) string { return strings.ReplaceAll(user.creds, "\n", end) }

	for name, text := range map[string]string{
		"CRLF":                lineEnds("\r\n"),
		"CR":                  lineEnds("\r"),
		"byte-order mark":     "\ufeff" + user.creds,
		"UTF-16LE":            inUTF16(lineEnds("\r\n"), binary.LittleEndian),
		"UTF-16BE":            inUTF16(user.creds, binary.BigEndian),
		"blank lines":         "\n" + lineEnds("\n\n"),
		"indented":            lineEnds(" \n\t  "),
		"one line":            lineEnds(" "),
		"escaped line ends":   `"` + lineEnds(`\n`) + `"`,
		"no markers":          user.jwt + "\n" + user.seed,
		"old ones in comment": "# " + retired.jwt + "\n#" + retired.seed + "\nSUPPORT: ask ops\n" + user.creds,
	} {
		_, err := dial(t, s.URL(), reprise.Config{Auth: reprise.Auth{CredsFile: writeFile(t, text)}})
		assert.NoError(t, err, name)
	}
	end := len(user.jwt) - 10
	for text, cause := range map[string]string{
		strings.Replace(user.creds, user.jwt, user.jwt[:76]+"\n"+user.jwt[76:], 1):   "no whole JWT",
		strings.Replace(user.creds, user.jwt, user.jwt[:end]+"\n"+user.jwt[end:], 1): "no whole JWT",
		strings.Replace(user.creds, user.seed, account.seed, 1):                      "no valid user seed",
		user.jwt:                         "no valid user seed",
		user.jwt + "\n" + user.seed[:57]: "no valid user seed",
		strings.Replace(user.creds, user.seed, "", 1): "no valid user seed",
		"": "no valid user seed",
	} {
		_, err := dial(t, s.URL(), reprise.Config{Auth: reprise.Auth{CredsFile: writeFile(t, text)}})
		assert.ErrorIs(t, err, reprise.ErrInvalidConfig)
		assert.ErrorContains(t, err, cause)
	}
}

func TestARenewedCredsFileOutlivesTheExpiry(t *testing.T) {
	t.Parallel()
	config, account := newOperator(t)
	s := serve(t, config)
	path := writeFile(t, newMember(t, account, time.Now().Unix()+3).creds)
	c := connectWith(t, s.URL(), reprise.Config{Auth: reprise.Auth{CredsFile: path}})
	rewrite(t, path, newMember(t, account, 0).creds)

	assert.ErrorIs(t, c.event(reprise.EventDisconnected, 1).Err, reprise.ErrAuthExpired)
	c.requireAlive()
}

func TestTheSameRefusalTwiceIsFinal(t *testing.T) {
	t.Parallel()
	s := serve(t, `authorization { token: right }`)
	for _, retry := range []bool{false, true} {
		proxy := testkit.NewProxy(t, s.URL())
		var token atomic.Value
		token.Store("right")
		c := connectWith(t, proxy.URL(), reprise.Config{RetryAuthErrors: retry, Auth: reprise.Auth{
			TokenFunc: func(context.Context) (string, error) { return fmt.Sprint(token.Load()), nil },
		}})
		token.Store("wrong")
		proxy.Cut()

		if retry {
			testkit.Await(t, "more attempts", func() bool { return proxy.Attempts() > 4 })
			token.Store("right")
			c.requireAlive()
		} else {
			testkit.Receive(t, c.Done())
			assert.ErrorIs(t, c.Err(), reprise.ErrAuthorization)
			assert.Equal(t, 3, proxy.Attempts())
		}
	}
}

func restricted(permissions string) string {
	return fmt.Sprintf(`no_auth_user: me, authorization { users: [{user: me, password: p, permissions: {%s}}] }`, permissions)
}

func requireRefusal(t *testing.T, err error, want reprise.PermissionError) {
	t.Helper()
	require.ErrorIs(t, err, reprise.ErrPermission)
	var got *reprise.PermissionError
	require.ErrorAs(t, err, &got)
	require.Equal(t, want, *got)
}

func TestPermissionErrorsReachTheirCaller(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, restricted(`publish: {deny: "no.>"}, subscribe: {deny: ["no.>", "jobs closed"]}`)).URL())
	allowed := c.subscribe("jobs", &reprise.SubscribeOptions{Queue: "open"})

	c.publish(`no."quoted"`, "x")
	event := c.event(reprise.EventError, 1)
	assert.Equal(t, `no."quoted"`, event.Subject)
	requireRefusal(t, event.Err, reprise.PermissionError{Subject: `no."quoted"`})
	requireRefusal(t, testkit.Receive(t, c.ask("no.request")), reprise.PermissionError{Subject: "no.request"})
	_, err := gather(c.RequestMany(patient(t), &msg.Msg{Subject: "no.many"}, nil))
	requireRefusal(t, err, reprise.PermissionError{Subject: "no.many"})

	_, err = c.subscribe("no.sub", nil).Next(patient(t))
	requireRefusal(t, err, reprise.PermissionError{Subscribe: true, Subject: "no.sub"})
	err = c.subscribe("jobs", &reprise.SubscribeOptions{Queue: "closed"}).Consume(patient(t), func(*msg.Msg) {})
	requireRefusal(t, err, reprise.PermissionError{Subscribe: true, Subject: "jobs", Queue: "closed"})

	c.publish("jobs", "still")
	assert.Equal(t, []string{"still"}, waiting(allowed))
	assert.Zero(t, c.Stats().Reconnects)
}

func TestAPermissionThatIsWithdrawn(t *testing.T) {
	t.Parallel()
	s := serve(t, restricted(`subscribe: ">"`))
	c := connect(t, s.URL())
	sub := c.subscribe("a", nil)
	c.echo("echo")
	require.NoError(t, testkit.Receive(t, c.ask("echo")))

	require.NoError(t, s.Reload(t.Context(), restricted(`subscribe: "echo"`)))
	_, err := sub.Next(patient(t))
	requireRefusal(t, err, reprise.PermissionError{Subscribe: true, Subject: "a"})
	for range 2 {
		assert.ErrorIs(t, testkit.Receive(t, c.ask("echo")), reprise.ErrPermission, "the inbox is refused")
	}
	require.NoError(t, s.Reload(t.Context(), restricted(`subscribe: ">"`)))
	c.flush()
	assert.NoError(t, testkit.Receive(t, c.ask("echo")))
}

// Servers before 2.15 name the id of a subscription that they withdraw, but not its queue.
func TestAWithdrawnQueueSubscriptionIsKnownByItsID(t *testing.T) {
	t.Parallel()
	c := connect(t, newPeer(t, func(l *testkit.Link) {
		l.Handshake()
		l.Await("PUB")
		l.Send(`-ERR 'Permissions Violation for Subscription to "jobs" (sid "2")'` + "\r\n")
		l.Idle()
	}).URL())
	plain, queued := c.subscribe("jobs", nil), c.subscribe("jobs", &reprise.SubscribeOptions{Queue: "q"})
	c.publish("reload", "")

	_, err := queued.TryNext()
	requireRefusal(t, err, reprise.PermissionError{Subscribe: true, Subject: "jobs", Queue: "q"})
	_, err = plain.TryNext()
	assert.NoError(t, err)
}
