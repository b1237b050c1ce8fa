package wire

import "strings"

// A header block is a version line that may carry a status, then one line for
// each field, then an empty line.
const (
	// HeaderStart is the first line of a header block without a status.
	HeaderStart = headerVersion + CRLF
	// CRLF ends every line of the protocol.
	CRLF = "\r\n"

	headerVersion = "NATS/1.0"
)

// Status returns the status on the first line of a header block, or 0 if there is none.
func Status(block string) (code int, description string) {
	line, _ := cutLine(block)
	line, ok := strings.CutPrefix(line, headerVersion)
	line = trimBlanks(line)
	if !ok || len(line) < 3 || len(line) > 3 && !isSpace(line[3]) {
		return 0, ""
	}
	n, ok := ParseUint(line[:3])
	if !ok {
		return 0, ""
	}
	return int(n), trimBlanks(line[3:])
}

// SplitHeader separates the version line of a header block from its fields.
func SplitHeader(block string) (first, fields string) {
	if rest, ok := strings.CutPrefix(block, HeaderStart); ok {
		return headerVersion, rest
	}
	if !strings.HasPrefix(block, headerVersion) {
		return headerVersion, block
	}
	return cutLine(block)
}

// NextField returns the first field in fields and what follows it. The key is
// empty when none is left. A server passes on whatever a publisher wrote, so a
// line that is no field is skipped.
func NextField(fields string) (key, value, rest string) {
	for rest = fields; rest != ""; {
		var line string
		if line, rest = cutLine(rest); line == "" {
			break
		}
		if colon := strings.IndexByte(line, ':'); colon > 0 {
			return line[:colon], trimBlanks(line[colon+1:]), rest
		}
	}
	return "", "", ""
}

// Field returns the first value of key in a header block, as NextField would read it.
// Only a line that begins with the key is taken apart.
func Field(block, key string) (value string, found bool) {
	_, rest := SplitHeader(block)
	for n := len(key); n > 0 && rest != ""; {
		var line string
		if line, rest = cutLine(rest); line == "" {
			break
		}
		if len(line) > n && line[n] == ':' && line[:n] == key && strings.IndexByte(key, ':') < 0 {
			return trimBlanks(line[n+1:]), true
		}
	}
	return "", false
}

// AppendField appends the line of a field that CheckField has passed.
func AppendField(dst []byte, key, value string) []byte {
	dst = append(dst, key...)
	dst = append(dst, ": "...)
	dst = append(dst, value...)
	return append(dst, CRLF...)
}

func cutLine(s string) (line, rest string) {
	end := strings.IndexByte(s, '\n')
	if end < 0 {
		return s, ""
	}
	return strings.TrimSuffix(s[:end], "\r"), s[end+1:]
}

func trimBlanks(s string) string {
	for s != "" && isSpace(s[0]) {
		s = s[1:]
	}
	for s != "" && isSpace(s[len(s)-1]) {
		s = s[:len(s)-1]
	}
	return s
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' }
