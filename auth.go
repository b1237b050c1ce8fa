package reprise

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nkeys"

	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/secretfile"
	"github.com/reprise-go/reprise/internal/wire"
)

// Auth says who a client is. Set the fields of one method.
//
// A server whose URL has credentials gets those in place of User, Password and
// the token. If none of these is set, the first URL with credentials serves for all.
type Auth struct {
	User, Password string

	// Token is a fixed token. TokenFunc comes before it, and is called for each link.
	Token     string
	TokenFunc func(ctx context.Context) (string, error)

	// CredsFile is the path of a file with a user's JWT and seed, or with a seed
	// alone. It is read again for each link, and comes before the fields below.
	CredsFile string
	// JWT is a user's JWT. It needs Seed or Sign.
	JWT string
	// Seed is a user's private NKey, which begins with "SU". It comes before Sign.
	Seed string
	// Sign signs the server's nonce with a key that is kept elsewhere. It needs
	// JWT, or else the key's public half in NKey.
	Sign func(ctx context.Context, nonce []byte) ([]byte, error)
	NKey string
}

// String hides the secrets, so that a Config is safe to print.
func (Auth) String() string { return "reprise.Auth{hidden}" }

// GoString hides the secrets, as String does.
func (a Auth) GoString() string { return a.String() }

// MarshalText hides the secrets from encoders and structured logs, as String does.
func (a Auth) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// check finds, before any dial, what could only fail at a server.
func (a *Auth) check() error {
	if a.Password != "" && a.User == "" {
		return errors.New("Auth.Password needs Auth.User")
	}
	_, err := a.identity()
	return err
}

// identity is who signs the server's nonce, if anyone does.
type identity struct {
	jwt, publicKey string
	sign           func(ctx context.Context, nonce []byte) ([]byte, error)
}

func (a *Auth) identity() (identity, error) {
	id := identity{jwt: strings.TrimSpace(a.JWT), publicKey: a.NKey, sign: a.Sign}
	switch {
	case a.CredsFile != "":
		return readCreds(a.CredsFile)
	case a.Seed != "":
		return id.withSeed("Auth.Seed", strings.TrimSpace(a.Seed))
	case a.Sign == nil && (id.jwt != "" || a.NKey != ""):
		return identity{}, errors.New("Auth.JWT and Auth.NKey need Auth.Seed or Auth.Sign")
	case a.Sign != nil && id.jwt == "" && !nkeys.IsValidPublicUserKey(a.NKey):
		return identity{}, errors.New("Auth.Sign needs Auth.JWT, or a user's public key in Auth.NKey")
	}
	return id, nil
}

func (id identity) withSeed(source, seed string) (identity, error) {
	pair, err := nkeys.FromSeed([]byte(seed))
	if err == nil {
		id.publicKey, err = pair.PublicKey()
	}
	if err != nil || !nkeys.IsValidPublicUserKey(id.publicKey) {
		return identity{}, fmt.Errorf("%s holds no valid user seed (58 characters that begin with SU)", source)
	}
	id.sign = func(_ context.Context, nonce []byte) ([]byte, error) { return pair.Sign(nonce) }
	return id, nil
}

// readCreds knows the JWT and the seed by their form, not by the lines around
// them, so blank lines and indentation do no harm.
func readCreds(path string) (identity, error) {
	text, err := secretfile.Read("Auth.CredsFile", path)
	if err != nil {
		return identity{}, err
	}
	var id identity
	var seed string
	for line := range strings.Lines(string(text)) {
		switch line = strings.TrimSpace(line); {
		case strings.ContainsAny(line, " \t"):
		case strings.HasPrefix(line, "eyJ") && id.jwt == "":
			id.jwt = line
		case strings.HasPrefix(line, "SU") && seed == "":
			seed = line
		}
	}
	source := fmt.Sprintf("Auth.CredsFile %q", path)
	if (id.jwt != "" || strings.Contains(string(text), "JWT-")) && strings.Count(id.jwt, ".") != 2 {
		return identity{}, fmt.Errorf("%s holds no whole JWT on one line", source)
	}
	return id.withSeed(source, seed)
}

func (a *Auth) credentials(ctx context.Context, nonce string, own, first conn.Login) (wire.Credentials, error) {
	login, err := a.login(ctx, own)
	if err != nil {
		return wire.Credentials{}, err
	}
	login = cmp.Or(login, first)
	creds := wire.Credentials{User: login.User, Password: login.Password, Token: login.Token}

	id, err := a.identity()
	if err != nil || id.sign == nil || nonce == "" {
		return creds, err
	}
	signature, err := id.sign(ctx, []byte(nonce))
	if err != nil {
		return wire.Credentials{}, fmt.Errorf("Auth.Sign: %w", err)
	}
	creds.Signature = base64.RawURLEncoding.EncodeToString(signature)
	if creds.JWT = id.jwt; id.jwt == "" {
		creds.NKey = id.publicKey
	}
	return creds, nil
}

func (a *Auth) login(ctx context.Context, own conn.Login) (conn.Login, error) {
	if own != (conn.Login{}) {
		return own, nil
	}
	login := conn.Login{User: a.User, Password: a.Password, Token: a.Token}
	if a.TokenFunc != nil {
		var err error
		if login.Token, err = a.TokenFunc(ctx); err != nil {
			return conn.Login{}, fmt.Errorf("Auth.TokenFunc: %w", err)
		}
	}
	return login, nil
}
