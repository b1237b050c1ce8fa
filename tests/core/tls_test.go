package core_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestTLSIsAcceptedAndRefused(t *testing.T) {
	onlyOver(t, testkit.TCP)
	t.Parallel()
	ca, otherCA := newCertificate(t, nil), newCertificate(t, nil)
	cert, own, foreign := newCertificate(t, ca, "127.0.0.1", "nats.test"), newCertificate(t, ca), newCertificate(t, otherCA)
	required := serve(t, cert.serverConfig(""))
	optional := serve(t, cert.serverConfig("")+"allow_non_tls: true")
	first := serve(t, cert.serverConfig("handshake_first: true"))
	mutual := serve(t, cert.serverConfig(fmt.Sprintf("verify: true, ca_file: %q", ca.certFile)))
	roots := x509.NewCertPool()
	roots.AddCert(ca.parsed)
	fromWindows := writeFile(t, inUTF16(strings.ReplaceAll(otherCA.certPEM+ca.certPEM, "\n", "\r\n"), binary.LittleEndian))

	for name, row := range map[string]struct {
		server  server
		tls     *reprise.TLS
		refusal string
	}{
		"CA file":             {required, &reprise.TLS{CAFile: ca.certFile}, ""},
		"bundle from Windows": {required, &reprise.TLS{CAFile: fromWindows}, ""},
		"old Mac line ends":   {required, &reprise.TLS{CAFile: writeFile(t, strings.ReplaceAll(ca.certPEM, "\n", "\r"))}, ""},
		"byte-order mark":     {required, &reprise.TLS{CAFile: writeFile(t, "\ufeff"+ca.certPEM)}, ""},
		"own config":          {required, &reprise.TLS{Config: &tls.Config{RootCAs: roots}}, ""},
		"unverified":          {required, &reprise.TLS{Config: &tls.Config{InsecureSkipVerify: true}}, ""},
		"other CA":            {required, &reprise.TLS{CAFile: otherCA.certFile}, "failed to verify"},
		"system roots":        {required, nil, "failed to verify"},
		"server name":         {required, &reprise.TLS{CAFile: ca.certFile, ServerName: "nats.test"}, ""},
		"wrong server name":   {required, &reprise.TLS{CAFile: ca.certFile, ServerName: "other.test"}, "not other.test"},
		"optional":            {optional, &reprise.TLS{CAFile: ca.certFile}, ""},
		"first":               {first, &reprise.TLS{CAFile: ca.certFile, HandshakeFirst: true}, ""},
		"first, unexpected":   {required, &reprise.TLS{CAFile: ca.certFile, HandshakeFirst: true}, "TLS handshake"},
		"mutual":              {mutual, &reprise.TLS{CAFile: ca.certFile, CertFile: own.certFile, KeyFile: own.keyFile}, ""},
		"mutual, none":        {mutual, &reprise.TLS{CAFile: ca.certFile}, "certificate required"},
		"mutual, foreign":     {mutual, &reprise.TLS{CAFile: ca.certFile, CertFile: foreign.certFile, KeyFile: foreign.keyFile}, "certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			c, err := dial(t, row.server.URL(), reprise.Config{TLS: row.tls})
			if row.refusal != "" {
				assert.ErrorContains(t, err, row.refusal)
				return
			}
			require.NoError(t, err)
			require.NoError(t, c.Reconnect(patient(t)))
			assert.Equal(t, "tls://"+row.server.Addr(), c.ServerInfo().URL)
			c.requireAlive()
		})
	}

	_, err := dial(t, "tls://"+first.Addr(), reprise.Config{ConnectTimeout: 200 * time.Millisecond})
	assert.ErrorContains(t, err, "TLS.HandshakeFirst")
}

func TestTLSFilesAreReadForEachLink(t *testing.T) {
	onlyOver(t, testkit.TCP)
	t.Parallel()
	issue := func() (config string, ca, own *certificate) {
		ca = newCertificate(t, nil)
		verify := fmt.Sprintf("verify: true, ca_file: %q", ca.certFile)
		return newCertificate(t, ca, "127.0.0.1").serverConfig(verify), ca, newCertificate(t, ca)
	}
	config, ca, own := issue()
	s := serve(t, config)
	c := connectWith(t, s.URL(), reprise.Config{TLS: &reprise.TLS{CAFile: ca.certFile, CertFile: own.certFile, KeyFile: own.keyFile}})
	sub := c.subscribe("a", nil)

	s.Stop()
	c.event(reprise.EventDisconnected, 1)
	config, nextCA, nextOwn := issue()
	rewrite(t, ca.certFile, nextCA.certPEM)
	rewrite(t, own.certFile, nextOwn.certPEM)
	rewrite(t, own.keyFile, nextOwn.keyPEM)
	require.NoError(t, s.Reload(t.Context(), config))
	require.NoError(t, s.Restart(t.Context()))
	c.publish("a", "renewed")
	assert.Equal(t, []string{"renewed"}, waiting(sub))
}

// plainPeer offers no TLS, and reports all that each client sends to it.
func plainPeer(t *testing.T) (*testkit.Peer, <-chan string) {
	t.Helper()
	heard := make(chan string, 100)
	return newPeer(t, func(l *testkit.Link) {
		l.Send(testkit.Info)
		all, _ := io.ReadAll(l.Conn)
		heard <- string(all)
	}), heard
}

func TestTLSNeverFallsBackToPlainText(t *testing.T) {
	onlyOver(t, testkit.TCP)
	t.Parallel()
	plain := serve(t, "")
	_, err := dial(t, "tls://"+plain.Addr(), reprise.Config{})
	assert.ErrorIs(t, err, reprise.ErrTLSUnavailable)

	peer, heard := plainPeer(t)
	for urls, secure := range map[string]*reprise.TLS{
		peer.URL(): {},
		peer.URL() + ",tls://" + refusing(t, plain).Addr(): nil,
	} {
		_, err := dial(t, urls, reprise.Config{TLS: secure, Auth: reprise.Auth{Token: "secret"}})
		assert.ErrorIs(t, err, reprise.ErrTLSUnavailable)
		assert.Empty(t, testkit.Receive(t, heard))
	}
}

func TestADiscoveredServerGetsNoPlainText(t *testing.T) {
	onlyOver(t, testkit.TCP)
	t.Parallel()
	ca := newCertificate(t, nil)
	cert := newCertificate(t, ca, "127.0.0.1")
	plain, heard := plainPeer(t)
	config := cert.serverConfig("") + fmt.Sprintf("client_advertise: %q", plain.Addr())
	s := serveCluster(t, config)[0]
	c := connectWith(t, s.URL(), reprise.Config{TLS: &reprise.TLS{CAFile: ca.certFile}, MaxReconnects: 1})
	c.event(reprise.EventServersDiscovered, 1)
	require.Contains(t, c.Servers(), "tls://"+plain.Addr())

	s.Stop()
	testkit.Receive(t, c.Done())
	assert.ErrorIs(t, c.Err(), reprise.ErrTLSUnavailable)
	assert.Empty(t, testkit.Receive(t, heard))
}

func TestAdvertisedAddressesAreVerifiedByTheSeedsName(t *testing.T) {
	onlyOver(t, testkit.TCP)
	t.Parallel()
	ca := newCertificate(t, nil)
	config := newCertificate(t, ca, "localhost").serverConfig("")
	seed := serveCluster(t, config)[0]
	c := connectWith(t, strings.Replace(seed.Addr(), "127.0.0.1", "localhost", 1), reprise.Config{TLS: &reprise.TLS{CAFile: ca.certFile}})
	testkit.Await(t, "the other servers", func() bool { return len(c.Servers()) == 4 })

	seed.Stop()
	assert.Contains(t, c.event(reprise.EventReconnected, 1).Server, "tls://127.0.0.1:")
}
