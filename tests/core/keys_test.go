package core_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/require"
)

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	rewrite(t, path, text)
	return path
}

// rewrite replaces a file in one step, as a secret store does.
func rewrite(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path+".new", []byte(text), 0o600))
	require.NoError(t, os.Rename(path+".new", path))
}

type nkey struct {
	pair         nkeys.KeyPair
	public, seed string
}

func newKey(t *testing.T, kind nkeys.PrefixByte) nkey {
	t.Helper()
	pair, err := nkeys.CreatePair(kind)
	require.NoError(t, err)
	public, err := pair.PublicKey()
	require.NoError(t, err)
	seed, err := pair.Seed()
	require.NoError(t, err)
	return nkey{pair, public, string(seed)}
}

func newUser(t *testing.T) nkey {
	t.Helper()
	return newKey(t, nkeys.PrefixByteUser)
}

func (k nkey) sign(_ context.Context, nonce []byte) ([]byte, error) { return k.pair.Sign(nonce) }

func (k nkey) issue(t *testing.T, claims jwt.Claims) string {
	t.Helper()
	token, err := claims.Encode(k.pair)
	require.NoError(t, err)
	return token
}

// newOperator returns the configuration of a server in operator mode, and the key of its one account.
func newOperator(t *testing.T) (config string, account nkey) {
	t.Helper()
	operator, account := newKey(t, nkeys.PrefixByteOperator), newKey(t, nkeys.PrefixByteAccount)
	return fmt.Sprintf("operator: %q, resolver: MEMORY, resolver_preload { %s: %q }",
		operator.issue(t, jwt.NewOperatorClaims(operator.public)),
		account.public, operator.issue(t, jwt.NewAccountClaims(account.public))), account
}

// member is a user of an account.
type member struct {
	nkey

	jwt, creds string
}

// newMember issues a user who expires at a Unix time, or never with 0.
func newMember(t *testing.T, account nkey, expires int64) member {
	t.Helper()
	user := newUser(t)
	claims := jwt.NewUserClaims(user.public)
	claims.Expires = expires
	token := account.issue(t, claims)
	creds, err := jwt.FormatUserConfig(token, []byte(user.seed))
	require.NoError(t, err)
	return member{user, token, string(creds)}
}

type certificate struct {
	parsed *x509.Certificate
	key    *ecdsa.PrivateKey

	certPEM, keyPEM, certFile, keyFile string
}

// newCertificate issues a certificate for some hosts, or a root if issuer is nil.
func newCertificate(t *testing.T, issuer *certificate, hosts ...string) *certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: rand.Text()},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	if issuer == nil {
		issuer = &certificate{parsed: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.parsed, key.Public(), issuer.key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)

	c := &certificate{key: key}
	c.parsed, err = x509.ParseCertificate(der)
	require.NoError(t, err)
	c.certPEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	c.keyPEM = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	c.certFile, c.keyFile = writeFile(t, c.certPEM), writeFile(t, c.keyPEM)
	return c
}

// serverConfig returns the tls block of a server with this certificate.
func (c *certificate) serverConfig(more string) string {
	return fmt.Sprintf("tls { cert_file: %q, key_file: %q, timeout: 20\n%s }\n", c.certFile, c.keyFile, more)
}
