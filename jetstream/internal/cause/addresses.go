package cause

import "strings"

// variableLength returns the length of the IPv6 address, MAC address or base64 value that text
// starts with, or 0. These contain punctuation, so they are not single terms. before is the byte
// before text.
func variableLength(text string, before byte) int {
	if isAlphanumeric(before) {
		return 0
	}
	if n := hexAddressLength(text); n > 0 || isBase64(before) {
		return n
	}
	return base64Length(text)
}

// hexAddressLength measures the IPv6 or MAC address that a text starts with, or is 0.
func hexAddressLength(text string) int {
	const longest = 45
	inner, bracketed := strings.CutPrefix(text, "[")
	address := inner[:span(inner[:min(len(inner), longest)], func(c byte) bool { return isHex(c) || c == ':' })]
	if len(address) < len("::") || strings.IndexByte(address, ':') < 0 {
		return 0
	}
	if !strings.HasSuffix(address, "::") || strings.HasSuffix(address, ":::") {
		address = strings.TrimSuffix(address, ":")
	}
	n := len(address)
	isShortened := strings.Contains(address, "::") && (bracketed || len(address) > len("::"))
	if !isShortened && strings.Count(address, ":") < 5 || letterLength(inner[n:]) > 0 {
		return 0
	}
	if n < len(inner) && (inner[n] == '%' || inner[n] == '.') && startsTerm(inner[n+1:]) {
		n += 1 + termLength(inner[n+1:]) // A zone, or the rest of an IPv4 address.
	}
	switch {
	case !bracketed:
		return n
	case strings.HasPrefix(inner[n:], "]"):
		return n + len("[]")
	}
	return 0
}

// isAddress reports whether a term is an e-mail address, or a host that is followed by a port.
func isAddress(term, after string) bool {
	if len(after) > 1 && after[0] == ':' && isDigit(after[1]) && !strings.HasSuffix(term, ".go") {
		if term == "localhost" || strings.Contains(term, ".") {
			return true
		}
	}
	return strings.Contains(term, "@")
}

// urlPart masks a URL's query, or its host if that has a port or a password, and reports whether
// the scanner was at either. The path is read like any other text.
func (s *scanner) urlPart() bool {
	rest := s.rest(s.at)
	switch {
	case strings.HasPrefix(rest, "://"):
		s.at += len("://")
		if host := urlSpan(s.rest(s.at), "/?"); strings.ContainsAny(host, ":@") {
			s.mask(len(host))
		}
	case rest[0] == '?' && startsTerm(rest[1:]) && s.before() != ' ':
		s.at++
		s.mask(len(urlSpan(s.rest(s.at), "")))
	default:
		return false
	}
	return true
}

// urlSpan returns a text up to the end of the URL that it starts in, or up to one of the bytes in stop.
func urlSpan(text, stop string) string {
	n := span(text, func(c byte) bool { return strings.IndexByte(" \"'`\\>)", c) < 0 && strings.IndexByte(stop, c) < 0 })
	return strings.TrimRight(text[:n], ":,;.")
}
