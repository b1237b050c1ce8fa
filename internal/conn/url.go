package conn

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

const defaultPort = "4222"

// Login holds the credentials of a URL. A user without a password is a token.
type Login struct{ User, Password, Token string }

// parseURLs reads a comma-separated list of servers. Its errors never quote the
// text, since a typing mistake can put a secret in any part of it.
func parseURLs(list string) ([]*server, error) {
	var servers []*server
	var previous string
	for text := range strings.SplitSeq(list, ",") {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		s, err := parseURL(text)
		if err == nil && splitsLogin(previous, text) {
			err = errors.New("it has credentials but no scheme; add one, or write a comma in a password as %2C")
		}
		if err != nil {
			return nil, fmt.Errorf("%w (number %d in the list): %w", ErrInvalidURL, len(servers)+1, err)
		}
		servers = append(servers, s)
		// A piece with neither scheme nor credentials may be the middle of a secret.
		if strings.Contains(text, "://") || strings.Contains(text, "@") {
			previous = text
		}
	}
	if len(servers) == 0 {
		return nil, fmt.Errorf("%w: none was given", ErrInvalidURL)
	}
	return servers, nil
}

// splitsLogin reports whether the comma between two URLs may be part of a secret,
// whose first half would then be dialled and reported as a host.
func splitsLogin(before, after string) bool {
	return strings.Contains(before, "://") && !strings.Contains(before, "@") &&
		strings.Contains(after, "@") && !strings.Contains(after, "://")
}

// parseURL is more forgiving than net/url: the scheme and the port are optional,
// and a password may hold any character but a comma without escaping.
func parseURL(text string) (*server, error) {
	s := new(server)
	if scheme, rest, found := strings.Cut(text, "://"); found && !strings.ContainsAny(scheme, ":@") {
		switch strings.ToLower(scheme) {
		case "nats":
		case "tls":
			s.tls = true
		case "ws", "wss":
			return nil, errors.New("WebSocket is not supported; use nats:// or tls://")
		default:
			return nil, errors.New("the scheme must be nats:// or tls://")
		}
		text = rest
	}
	if at := strings.LastIndexByte(text, '@'); at >= 0 {
		s.login, text = parseLogin(text[:at]), text[at+1:]
	}
	var err error
	s.host, s.port, err = parseAddress(strings.TrimRight(text, "/"))
	return s, err
}

func parseLogin(text string) Login {
	unescape := func(s string) string {
		if plain, err := url.PathUnescape(s); err == nil {
			return plain
		}
		return s
	}
	if user, password, found := strings.Cut(text, ":"); found {
		return Login{User: unescape(user), Password: unescape(password)}
	}
	return Login{Token: unescape(text)}
}

func parseAddress(text string) (host, port string, err error) {
	host, port, err = net.SplitHostPort(text)
	if err != nil { // No port, which leaves an IPv6 address with or without brackets.
		host, port = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), ""
	}
	if port == "" {
		port = defaultPort
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return "", "", errors.New("the port must be a number from 1 to 65535")
	}
	host = strings.Replace(host, "%25", "%", 1) // A URL escapes the zone of an IPv6 address.
	switch {
	case host == "":
		return "", "", errors.New("the host is missing")
	case strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || strings.ContainsRune("/?#[]\\\x7f", r) }),
		strings.ContainsAny(host, ":%") && !isIP(host):
		return "", "", errors.New("the host is neither a name nor an IP address")
	}
	return host, strconv.FormatUint(number, 10), nil
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}
