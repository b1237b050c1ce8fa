package conn

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/wire"
)

// heldConn keeps what is written once hold is set, so that the test decides how it arrives.
type heldConn struct {
	net.Conn
	hold bool
	held bytes.Buffer
}

func (c *heldConn) Write(p []byte) (int, error) {
	if c.hold {
		return c.held.Write(p)
	}
	return c.Conn.Write(p)
}

// secureLink returns a link over TLS, and the server's end above and below its TLS.
func secureLink(t *testing.T) (*link, *tls.Conn, *heldConn) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{"peer"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	cert, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(cert)

	ours, theirs := net.Pipe()
	t.Cleanup(func() { _ = ours.Close() })
	below := &heldConn{Conn: theirs}
	above := tls.Server(below, &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, SessionTicketsDisabled: true,
	})
	shaken := make(chan error, 1)
	go func() { shaken <- above.HandshakeContext(t.Context()) }()

	c := &Conn{cfg: Config{TLS: func() (*tls.Config, error) { return &tls.Config{RootCAs: roots}, nil }}}
	l := newLink(&server{host: "peer"}, ours)
	require.NoError(t, c.startTLS(t.Context(), l))
	require.NoError(t, <-shaken)
	below.hold = true
	return l, above, below
}

func TestOneReadTakesEveryWholeRecordAndKeepsHalfOfOne(t *testing.T) {
	t.Parallel()
	const records = 10
	l, above, below := secureLink(t)
	for range records {
		_, err := above.Write([]byte(wire.Ping))
		require.NoError(t, err)
	}
	framesOf := func(arrived []byte) (n int) {
		go func() { _, _ = below.Conn.Write(arrived) }()
		require.NoError(t, l.fill())
		for {
			whole, err := l.parser.Next(new(wire.Frame))
			require.NoError(t, err)
			if !whole {
				return n
			}
			n++
		}
	}

	sent := below.held.Bytes()
	assert.Equal(t, records-1, framesOf(sent[:len(sent)-3]))
	assert.True(t, l.caughtUp)
	assert.Equal(t, 1, framesOf(sent[len(sent)-3:]))
}
