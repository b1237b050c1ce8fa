package cli_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/natstest"
)

// must is for calls of a set-up that have no reason to fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// admitted checks that a command gets as far as JetStream, which knows no such stream.
func (o *operator) admitted(flags ...string) {
	o.t.Helper()
	assert.Contains(o.t, o.refused(flags...), "stream not found", flags)
}

func (o *operator) refused(flags ...string) string {
	o.t.Helper()
	return o.fails(1, append([]string{"backlog", "NONE"}, flags...)...)
}

func TestLoggingIn(t *testing.T) {
	t.Parallel()
	key := must(nkeys.CreateUser())
	o := newOperator(t, fmt.Sprintf(`authorization { users: [{user: me, password: hunter2}, {nkey: %s}] }`, must(key.PublicKey())))
	o.admitted("--user", "me", "--password", "hunter2")
	o.admitted("--nkey", o.file("me.nk", string(must(key.Seed()))+"\r\n"))
	complaint := o.refused("--server", "nats://me:wrong2@"+o.server.Addr())
	assert.Contains(t, complaint, "Check the credentials")
	assert.NotContains(t, complaint, "wrong2")
	assert.Contains(t, o.refused("--creds", o.vars["HOME"]+"/missing.creds"), "Check the path")

	o.vars["NATS_USER"], o.vars["NATS_PASSWORD"] = "me", "hunter2"
	o.admitted()

	o = newOperator(t, `authorization { token: hunter2 }`)
	o.admitted("--token", "hunter2")
	o.admitted("--user", "hunter2")
}

func TestCredentialsFiles(t *testing.T) {
	t.Parallel()
	operatorKey, systemKey := must(nkeys.CreateOperator()), must(nkeys.CreateAccount())
	accountKey, userKey := must(nkeys.CreateAccount()), must(nkeys.CreateUser())
	system, account := jwt.NewAccountClaims(must(systemKey.PublicKey())), jwt.NewAccountClaims(must(accountKey.PublicKey()))
	account.Limits.DiskStorage = -1
	o := newOperator(t, fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload { %[2]s: %q, %s: %q }",
		must(jwt.NewOperatorClaims(must(operatorKey.PublicKey())).Encode(operatorKey)),
		system.Subject, must(system.Encode(operatorKey)), account.Subject, must(account.Encode(operatorKey))))
	creds := must(jwt.FormatUserConfig(must(jwt.NewUserClaims(must(userKey.PublicKey())).Encode(accountKey)), must(userKey.Seed())))
	path := o.file("me.creds", "\ufeff"+strings.ReplaceAll(string(creds), "\n", "\r\n"))

	assert.Contains(t, o.refused(), "--creds")
	o.admitted("--creds", path)
	o.vars["NATS_CREDS"] = path
	o.admitted()
}

func TestMutualTLSByFlagsAndByContext(t *testing.T) {
	t.Parallel()
	files := &operator{t: t, vars: map[string]string{"HOME": t.TempDir()}}
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	inPEM := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	cert := files.file("cert.pem", inPEM("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, public, private))))
	key := files.file("key.pem", inPEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private))))
	o := newOperator(t, fmt.Sprintf(`tls { cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true, handshake_first: true, timeout: 30 }`, cert, key))

	o.admitted("--tlsfirst", "--tlsca", cert, "--tlscert", cert, "--tlskey", key)
	assert.Contains(t, o.refused("--tlsfirst"), "--tlsca")
	o.file(".config/nats/context/prod.json", fmt.Sprintf("\ufeff{\r\n\"url\": %q, \"tls_first\": true, \"ca\": %q, \"cert\": %[2]q, \"key\": %q}\r\n", o.server.URL(), cert, key))
	o.admitted("--context", "prod")
	assert.Equal(t, "prod", words(o.ok("__complete", "backlog", "--context", ""))[0])
}

func TestASelectedContextNamesTheServerAndTheDomain(t *testing.T) {
	t.Parallel()
	o := newOperator(t, `jetstream { domain: hub }`)
	o.file(".config/nats/context.txt", "\ufeffprod\r\n")
	o.file(".config/nats/context/prod.json", fmt.Sprintf(`{"url": %q, "jetstream_domain": "hub"}`, o.server.URL()))
	assert.Contains(t, o.refused("--js-domain", "leaf"), "--js-domain")
	o.admitted("--js-api-prefix", "$JS.hub.API")
	delete(o.vars, "NATS_URL")
	o.admitted()
}

func TestFailuresSayWhatToDo(t *testing.T) {
	t.Parallel()
	o := newOperator(t, `authorization { users: [{user: me, password: pw, permissions: {subscribe: "mine.>"}}] }`)
	o.vars["NATS_USER"], o.vars["NATS_PASSWORD"] = "me", "pw"
	assert.Contains(t, o.refused(), "--inbox-prefix")
	o.admitted("--inbox-prefix", "mine")
	assert.Contains(t, o.refused("--server", fmt.Sprint("127.0.0.1:", natstest.ReservePort(t))), "Check that the server runs")
	assert.Contains(t, o.refused("--server", "http://"+o.server.Addr()), "A server looks like")
	o.vars["NATS_TIMEOUT"] = "soon"
	assert.Contains(t, o.fails(2, "backlog", "NONE"), "NATS_TIMEOUT")
}
