package reprise

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"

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

	// CredsFile is the path of a file with a user's JWT and seed, or with a seed or a bearer
	// JWT alone. It is read again for each link, and comes before the fields below.
	CredsFile string
	// Creds is the text of such a file, as a secret store or the environment gives it.
	Creds string
	// JWT is a user's JWT. It needs Seed or Sign, unless it is a bearer token.
	JWT string
	// Seed is a user's private NKey, which begins with "SU". It comes before Sign.
	Seed string
	// Sign signs the server's nonce with a key that is kept elsewhere. It needs
	// JWT, or else the key's public half in NKey.
	Sign func(ctx context.Context, nonce []byte) ([]byte, error)
	NKey string

	// Load is called for each link, and its result takes the place of all the
	// fields above. It serves for any credentials that rotate.
	Load func(ctx context.Context) (Auth, error)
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
		text, err := secretfile.Read("Auth.CredsFile", a.CredsFile)
		if err != nil {
			return identity{}, err
		}
		return parseCreds(fmt.Sprintf("Auth.CredsFile %q", a.CredsFile), string(text))
	case a.Creds != "":
		return parseCreds("Auth.Creds", a.Creds)
	case a.Seed != "":
		return id.withSeed("Auth.Seed", strings.TrimSpace(a.Seed))
	case a.Sign == nil && isWholeJWT(id.jwt):
		// A scoped signing key can make its users bearers, so only the server knows whether this is one.
	case a.Sign == nil && (id.jwt != "" || a.NKey != ""):
		return identity{}, errors.New("Auth.JWT and Auth.NKey need Auth.Seed or Auth.Sign, unless the JWT is a whole bearer token")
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

// parseCreds knows the JWT and the seed by their form, not by the lines around
// them, since editors, shells and environment files all reshape those lines.
func parseCreds(source, text string) (identity, error) {
	var id identity
	var seed string
	for line := range strings.Lines(strings.NewReplacer(`\r`, "\n", `\n`, "\n", "\r", "\n").Replace(text)) {
		line, _, _ = strings.Cut(line, "#")
		for _, word := range strings.FieldsFunc(line, isOutsideSecret) {
			switch {
			case strings.HasPrefix(word, "eyJ") && id.jwt == "":
				id.jwt = word
			case strings.HasPrefix(word, "SU") && len(word) == secretfile.SeedLength && seed == "":
				seed = word
			}
		}
	}
	if (id.jwt != "" || strings.Contains(text, "JWT-")) && !isWholeJWT(id.jwt) {
		return identity{}, fmt.Errorf("%s holds no whole JWT on one line", source)
	}
	if seed == "" && isBearer(id.jwt) {
		return id, nil
	}
	return id.withSeed(source, seed)
}

// isBearer reports whether a JWT says that it needs no signature.
func isBearer(jwt string) bool {
	if !isWholeJWT(jwt) {
		return false
	}
	var claims struct {
		NATS struct {
			Bearer bool `json:"bearer_token"`
		} `json:"nats"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.Split(jwt, ".")[1])
	return err == nil && json.Unmarshal(payload, &claims) == nil && claims.NATS.Bearer
}

func isOutsideSecret(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
}

func isWholeJWT(jwt string) bool {
	parts := strings.Split(jwt, ".")
	return len(parts) == 3 && len(parts[2]) == base64.RawURLEncoding.EncodedLen(ed25519.SignatureSize)
}

func (a *Auth) credentials(ctx context.Context, nonce string, own, first conn.Login) (wire.Credentials, error) {
	if a.Load != nil {
		loaded, err := a.Load(ctx)
		if err != nil {
			return wire.Credentials{}, fmt.Errorf("Auth.Load: %w", err)
		}
		a = &loaded
	}
	login, err := a.login(ctx, own)
	if err != nil {
		return wire.Credentials{}, err
	}
	login = cmp.Or(login, first)
	creds := wire.Credentials{User: login.User, Password: login.Password, Token: login.Token}

	id, err := a.identity()
	if err != nil || nonce == "" { // A server that takes keys or JWTs always sends a nonce.
		return creds, err
	}
	if creds.JWT = id.jwt; id.sign == nil {
		return creds, nil
	}
	signature, err := id.sign(ctx, []byte(nonce))
	if err != nil {
		return wire.Credentials{}, fmt.Errorf("Auth.Sign: %w", err)
	}
	creds.Signature = base64.RawURLEncoding.EncodeToString(signature)
	if id.jwt == "" {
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
