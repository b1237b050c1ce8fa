// Package profile works out where to connect, and as whom, in the manner of the
// nats command: from flags, the environment and saved contexts (ADR-21). Package
// natscontext and the reprise command share it.
package profile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// DefaultURL is the server of a profile that names none.
const DefaultURL = "nats://127.0.0.1:4222"

// Profile says how to reach JetStream. Its JSON form is that of a saved context.
type Profile struct {
	URL string `json:"url"`
	Identity

	Cert     string `json:"cert"`
	Key      string `json:"key"`
	CA       string `json:"ca"`
	TLSFirst bool   `json:"tls_first"`

	Domain      string `json:"jetstream_domain"`
	APIPrefix   string `json:"jetstream_api_prefix"`
	InboxPrefix string `json:"inbox_prefix"`

	NSC string `json:"nsc"`
	// SocksProxy and CertStore are not supported. They are read so that a profile that sets one fails,
	// and does not silently connect without it.
	SocksProxy string `json:"socks_proxy"`
	CertStore  string `json:"windows_cert_store"`

	// Context names the saved context that the profile draws on, if any.
	Context string `json:"-"`
}

// Identity is who the client is. Creds and NKey are paths.
type Identity struct {
	User     string `json:"user"`
	Password string `json:"password"`
	Token    string `json:"token"`
	Creds    string `json:"creds"`
	NKey     string `json:"nkey"`
	JWT      string `json:"user_jwt"`
	Seed     string `json:"user_seed"`
	// CredsText takes the place of Creds or NKey when a context refers to a text, not to a file.
	CredsText string `json:"-"`
}

// Load returns a saved context, without flags or environment settings laid over it. The context is the
// one given by name, or else by NATS_CONTEXT, or else the selected one.
func Load(ctx context.Context, name string, getenv func(string) string) (Profile, error) {
	p, err := Profile{Context: cmp.Or(name, getenv("NATS_CONTEXT"))}.overSaved(ctx, getenv)
	switch {
	case err != nil:
		return Profile{}, err
	case p.Context == "":
		return Profile{}, fmt.Errorf("%w: none is selected; %s", ErrNoContext, listSaved(getenv))
	}
	p.URL = cmp.Or(p.URL, DefaultURL)
	return p, p.supported()
}

// Resolve lays the flags over the environment, and both over a saved context: the one
// that flags.Context names, or NATS_CONTEXT, or else the selected one. Its errors name flags.
func Resolve(ctx context.Context, flags Profile, noContext bool, getenv func(string) string) (p Profile, err error) {
	p = flags.over(fromEnvironment(getenv))
	if p.User != "" && p.Password == "" && p.Token == "" {
		p.User, p.Token = "", p.User // The nats command takes a lone user for a token.
	}
	if noContext {
		p.Context = ""
	} else {
		p, err = p.overSaved(ctx, getenv)
	}
	if err == nil {
		p.URL = cmp.Or(p.URL, DefaultURL)
		err = p.supported()
	}
	switch {
	case err == nil:
		return p, nil
	case errors.Is(err, ErrNoContext):
		err = fmt.Errorf("%w; choose with --context, or use --no-context", err)
	case errors.Is(err, errSOCKS):
		err = fmt.Errorf("%w: unset NATS_SOCKS_PROXY, forward a local port to the server, and give it with --no-context --server", err)
	case errors.Is(err, errCertStore):
		err = fmt.Errorf("%w: give the certificate as files, with --tlscert and --tlskey", err)
	default:
		err = fmt.Errorf("%w; fix the file, or ignore it with --no-context", err)
	}
	return Profile{}, err
}

func fromEnvironment(getenv func(string) string) Profile {
	return Profile{
		URL: getenv("NATS_URL"), Context: getenv("NATS_CONTEXT"), SocksProxy: getenv("NATS_SOCKS_PROXY"),
		Cert: getenv("NATS_CERT"), Key: getenv("NATS_KEY"), CA: getenv("NATS_CA"),
		Identity: Identity{
			User: getenv("NATS_USER"), Password: getenv("NATS_PASSWORD"), Token: getenv("NATS_TOKEN"),
			Creds: getenv("NATS_CREDS"), NKey: getenv("NATS_NKEY"), JWT: getenv("NATS_JWT"), Seed: getenv("NATS_SEED"),
		},
	}
}

// over returns p with its empty fields filled in from below.
func (p Profile) over(below Profile) Profile {
	p.URL = cmp.Or(p.URL, below.URL)
	p.Identity = p.Identity.over(below.Identity)
	p.Cert, p.Key, p.CA = cmp.Or(p.Cert, below.Cert), cmp.Or(p.Key, below.Key), cmp.Or(p.CA, below.CA)
	p.TLSFirst = p.TLSFirst || below.TLSFirst
	if p.Domain == "" && p.APIPrefix == "" { // Each excludes the other.
		p.Domain, p.APIPrefix = below.Domain, below.APIPrefix
	}
	p.InboxPrefix = cmp.Or(p.InboxPrefix, below.InboxPrefix)
	p.SocksProxy, p.CertStore = cmp.Or(p.SocksProxy, below.SocksProxy), cmp.Or(p.CertStore, below.CertStore)
	p.Context = cmp.Or(p.Context, below.Context)
	return p
}

// over returns id, or below if id is empty. If id has only half of a pair, such as a user without a
// password, the other half comes from below. Two ways to log in are never mixed.
func (id Identity) over(below Identity) Identity {
	if id == (Identity{}) {
		return below
	}
	if id.User != "" || id.Password != "" {
		id.User, id.Password = cmp.Or(id.User, below.User), cmp.Or(id.Password, below.Password)
	}
	if id.JWT != "" || id.Seed != "" {
		id.JWT, id.Seed = cmp.Or(id.JWT, below.JWT), cmp.Or(id.Seed, below.Seed)
	}
	return id
}

var (
	errSOCKS     = errors.New("a SOCKS proxy is set, and Reprise cannot use one")
	errCertStore = errors.New("the context uses the Windows certificate store, which Reprise cannot read")
)

func (p Profile) supported() error {
	switch {
	case p.SocksProxy != "":
		return errSOCKS
	case p.CertStore != "" && p.Cert == "":
		return errCertStore
	}
	return nil
}
