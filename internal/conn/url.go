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

const natsPort = "4222"

func webSocketPort(secure bool) string {
	if secure {
		return "443"
	}
	return "80"
}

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
		if err == nil && len(servers) > 0 && s.websocket != servers[0].websocket {
			err = errors.New("WebSocket URLs cannot be mixed with others; if all are WebSocket, begin each with ws:// or wss://, and write a comma within one as %2C")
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

// splitsLogin reports whether the comma between two URLs may really be part of a password. The
// password's first half would then be dialled as a host, and shown in errors.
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
		case "ws":
			s.websocket = true
		case "wss":
			s.websocket, s.tls = true, true
		default:
			return nil, errors.New("the scheme must be nats://, tls://, ws:// or wss://")
		}
		text = rest
	}
	if at := strings.LastIndexByte(text, '@'); at >= 0 {
		if s.websocket && strings.ContainsAny(text[:at], "/?") {
			return nil, errors.New("it is unclear where the host begins; write / and ? in a password as %2F and %3F, and @ in a path or query as %40")
		}
		s.login, text = parseLogin(text[:at]), text[at+1:]
	}
	port := natsPort
	var err error
	if s.websocket {
		port = webSocketPort(s.tls)
		if text, s.resource, err = cutResource(text); err != nil {
			return nil, err
		}
	}
	s.host, s.port, err = parseAddress(strings.TrimRight(text, "/"), port)
	return s, err
}

// cutResource separates an address from the path and the query that may follow it.
func cutResource(text string) (address string, resource url.URL, err error) {
	at := strings.IndexAny(text, "/?")
	if at < 0 {
		return text, url.URL{}, nil
	}
	// Prefix a host, or else a path that begins with two slashes would be parsed as one.
	parsed, err := url.Parse("//host" + text[at:])
	if err != nil || strings.Contains(parsed.RawQuery, " ") || strings.Contains(text, "#") {
		return "", url.URL{}, errors.New("the path or the query holds a character that needs a percent escape")
	}
	return text[:at], url.URL{Path: parsed.Path, RawPath: parsed.RawPath, RawQuery: parsed.RawQuery}, nil
}

// parseAdvertised reads an address from a server's INFO. An operator may have configured it with a
// scheme and credentials. Those credentials are not ours, so they are dropped, and neither sent nor shown.
func parseAdvertised(text string) (host, port string, err error) {
	if _, rest, found := strings.Cut(text, "://"); found {
		text = rest
	}
	if at := strings.LastIndexByte(text, '@'); at >= 0 {
		// A server puts brackets around all that comes before the port, if that has a colon.
		text = text[at+1:]
		if !strings.HasPrefix(text, "[") && strings.Contains(text, "]") {
			text = "[" + text
		}
	}
	return parseAddress(text, natsPort)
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

func parseAddress(text, defaultPort string) (host, port string, err error) {
	host, port, err = net.SplitHostPort(text)
	if err != nil { // No port, which leaves an IPv6 address with or without brackets.
		host, port = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), ""
	}
	if port == "" {
		port = defaultPort
	}
	if strings.ContainsAny(port, "/?") {
		return "", "", errors.New("only a ws:// or wss:// URL can have a path or a query after its port")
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
