package reprise

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/reprise-go/reprise/internal/secretfile"
)

// TLS configures the encryption of a connection. The zero value verifies the server
// against the system's roots. Files are read again for each link, so a renewed
// certificate needs no restart.
//
// Once TLS is asked for, or a link has used it, no server of the pool is
// spoken to in plain text.
type TLS struct {
	// CAFile is a PEM file of the roots to trust, in place of the system's.
	CAFile string
	// CertFile and KeyFile are the PEM files of the client's own certificate.
	CertFile, KeyFile string
	// ServerName is the name to verify in the server's certificate. The default is the host in the URL.
	// That host name is also used for servers that it advertises by IP address.
	ServerName string
	// HandshakeFirst starts TLS before the server's INFO, for a server with handshake_first.
	HandshakeFirst bool
	// Config holds any other TLS setting. The fields above, where set, override it.
	Config *tls.Config
}

func (t *TLS) load() (*tls.Config, error) {
	cfg := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.Config != nil {
		cfg = t.Config.Clone()
	}
	if t.ServerName != "" {
		cfg.ServerName = t.ServerName
	}
	if t.CAFile != "" {
		roots, err := readPEM("TLS.CAFile", t.CAFile)
		if err != nil {
			return nil, err
		}
		if cfg.RootCAs = x509.NewCertPool(); !cfg.RootCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("TLS.CAFile %q holds no PEM certificate", t.CAFile)
		}
	}
	if t.CertFile == "" && t.KeyFile == "" {
		return cfg, nil
	}
	pair, err := t.loadKeyPair()
	cfg.Certificates = []tls.Certificate{pair}
	return cfg, err
}

func (t *TLS) loadKeyPair() (tls.Certificate, error) {
	if t.CertFile == "" || t.KeyFile == "" {
		return tls.Certificate{}, errors.New("TLS.CertFile and TLS.KeyFile must be set together")
	}
	cert, err := readPEM("TLS.CertFile", t.CertFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readPEM("TLS.KeyFile", t.KeyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	defer clear(key)
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("TLS.CertFile %q and TLS.KeyFile %q: %w", t.CertFile, t.KeyFile, err)
	}
	return pair, nil
}

// readPEM reads a file and turns each CR into an LF. Package pem does not accept a lone CR as a line
// end, but it skips the blank lines that this makes of CRLF.
func readPEM(setting, path string) ([]byte, error) {
	text, err := secretfile.Read(setting, path)
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), err
}
