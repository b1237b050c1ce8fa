package profile

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/reprise-go/reprise/internal/secretfile"
)

// follow replaces each reference, such as env://NAME, in the fields from a saved context with the value
// that it refers to. It skips the fields that are set in given, since a flag or an environment variable
// holds the value itself.
func (p *Profile) follow(given Profile, getenv func(string) string) error {
	// Ignore leftovers of an earlier way to log in, as the nats command does.
	if p.Creds != "" {
		p.NKey = ""
	}
	if p.User == "" && given.Password == "" {
		p.Password = ""
	}
	follower := follower{getenv: getenv, credsText: &p.CredsText}
	for _, field := range []struct {
		name   string
		value  *string
		given  string
		follow func(string) (string, error)
	}{
		{"password", &p.Password, given.Password, follower.secret},
		{"token", &p.Token, given.Token, follower.secret},
		{"user_jwt", &p.JWT, given.JWT, follower.secret},
		{"user_seed", &p.Seed, given.Seed, follower.secret},
		{"creds", &p.Creds, given.Creds, follower.keyFile},
		{"nkey", &p.NKey, given.NKey, follower.keyFile},
		{"cert", &p.Cert, given.Cert, follower.path},
		{"key", &p.Key, given.Key, follower.path},
		{"ca", &p.CA, given.CA, follower.path},
	} {
		if field.given != "" || *field.value == "" {
			continue
		}
		var err error
		if *field.value, err = field.follow(*field.value); err != nil {
			return fmt.Errorf("%q: %w", field.name, err)
		}
	}
	return nil
}

// referencePattern matches any scheme with slashes, and without them those that the nats command
// knows. A scheme has two letters or more, since one letter is a Windows drive.
var referencePattern = regexp.MustCompile(`(?is)^(?:([a-z][a-z0-9+.-]{1,31})://|(data|env|file|nsc|op):)(.*)`)

// cutScheme splits a reference into its scheme and the rest. The scheme is "" if value is not a reference.
func cutScheme(value string) (scheme, rest string) {
	match := referencePattern.FindStringSubmatch(value)
	if match == nil {
		return "", value
	}
	return strings.ToLower(match[1] + match[2]), match[3]
}

// follower resolves references. It has a method for each kind of field.
type follower struct {
	getenv    func(string) string
	credsText *string
}

// secret resolves a field that holds a secret, or a reference to one.
func (f follower) secret(value string) (string, error) {
	scheme, rest := cutScheme(value)
	if scheme == "" {
		return value, nil
	}
	text, err := f.read(scheme, rest)
	if text = strings.TrimRight(text, "\r\n"); text == "" && err == nil {
		err = fmt.Errorf("its %s reference is empty", scheme)
	}
	return text, err
}

// keyFile resolves a field that holds the path of a credentials file, or a reference to its content. A
// path is returned as a path, so that the file is read again for each link. Content is stored in credsText.
func (f follower) keyFile(value string) (path string, err error) {
	if scheme, _ := cutScheme(value); scheme == "" || scheme == "file" {
		return f.path(value)
	}
	*f.credsText, err = f.secret(value)
	return "", err
}

// path resolves a field that holds a path. It expands environment variables and a leading "~", as a
// shell would.
func (f follower) path(value string) (string, error) {
	scheme, path := cutScheme(value)
	if scheme != "" && scheme != "file" {
		return "", fmt.Errorf("it must be the path of a file, and is a reference with the scheme %q", scheme)
	}
	path = os.Expand(path, func(name string) string { return cmp.Or(f.getenv(name), "$"+name) })
	if strings.HasPrefix(path, "~/") || strings.HasPrefix(path, `~\`) {
		path = filepath.Join(home(f.getenv), path[2:])
	}
	return path, nil
}

func (f follower) read(scheme, rest string) (string, error) {
	switch scheme {
	case "env":
		if value := f.getenv(rest); value != "" {
			return value, nil
		}
		return "", fmt.Errorf("the environment variable %q is not set", rest)
	case "file":
		path, err := f.path(rest)
		if err != nil {
			return "", err
		}
		text, err := secretfile.Read("its file", path)
		return string(text), err
	case "data":
		_, encoded, found := strings.Cut(rest, ";base64,")
		content, err := base64.StdEncoding.DecodeString(encoded)
		if !found || err != nil {
			return "", errors.New("an embedded value must be data:;base64, and then valid base64")
		}
		return string(secretfile.Text(content)), nil
	}
	return "", fmt.Errorf("references with the scheme %q are not supported (env://, file:// and data: are)", scheme)
}
