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

// Auth holds a client's credentials. Set the fields of one authentication method.
//
// Credentials in a server's URL replace User, Password and the token for that server. If Auth has no
// user, password or token, a server whose URL has no credentials gets those of the first URL that has some.
type Auth struct {
	User, Password string

	// Token is a fixed token. TokenFunc takes precedence over Token, and is called for each new link.
	Token     string
	TokenFunc func(ctx context.Context) (string, error)

	// CredsFile is the path of a file that holds a user's JWT and seed, only a seed, or only a bearer
	// JWT. The file is read again for each new link. It takes precedence over Creds, JWT, Seed and Sign.
	CredsFile string
	// Creds is the content of a credentials file, for example from a secret store or the environment.
	Creds string
	// JWT is a user's JWT. It needs Seed or Sign, unless it is a bearer token.
	JWT string
	// Seed is a user's private NKey, which begins with "SU". It takes precedence over Sign.
	Seed string
	// Sign signs the server's nonce with a key that is kept elsewhere. It needs JWT, or else the public
	// key in NKey.
	Sign func(ctx context.Context, nonce []byte) ([]byte, error)
	NKey string

	// Load is called for each new link, and the Auth that it returns is used in place of all the fields
	// above. Use it for credentials that rotate.
	Load func(ctx context.Context) (Auth, error)
}

// String hides the secrets, so that a Config is safe to print.
func (Auth) String() string { return "reprise.Auth{hidden}" }

// GoString hides the secrets, as String does.
func (a Auth) GoString() string { return a.String() }

// MarshalText hides the secrets from encoders and structured logs, as String does.
func (a Auth) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// check finds the mistakes that can be seen before dialling, and that a server would only reject.
func (a *Auth) check() error {
	if a.Password != "" && a.User == "" {
		return errors.New("Auth.Password needs Auth.User")
	}
	_, err := a.identity()
	return err
}

// identity is a user's JWT or public key, and the function that signs the server's nonce, if there is one.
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
		// A JWT without a key is allowed here. A scoped signing key can make its users' JWTs bearer
		// tokens, so only the server knows whether this JWT needs a signature.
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

// parseCreds finds the JWT and the seed in the text of a credentials file. It recognizes them by their
// form, and ignores the BEGIN and END lines, which editors, shells and environment files often reshape.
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
