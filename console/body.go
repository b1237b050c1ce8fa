package console

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A page shows at most shownText bytes of a text body, and shownBinary bytes of a binary one.
const shownText, shownBinary = 64 << 10, 4 << 10

// body is the start of a message's body, as text.
type body struct {
	// Kind is "JSON", "text" or "binary".
	Kind, Text string
	Cut        bool
}

func bodyOf(data []byte) body {
	if text, ok := indented(data); ok {
		return body{"JSON", clip(text, shownText), len(text) > shownText}
	}
	if isText(data) {
		text := string(data[:min(len(data), shownText+1)])
		return body{"text", clip(text, shownText), len(text) > shownText}
	}
	return body{"binary", hex.Dump(data[:min(len(data), shownBinary)]), len(data) > shownBinary}
}

func isText(data []byte) bool {
	return utf8.Valid(data) && !bytes.ContainsFunc(data, func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n\x1b", r) })
}

// indented pretty-prints JSON, and stops a little after shownText bytes. It adds the indentation
// itself, because json.Indent would turn a small but deeply nested body into gigabytes.
func indented(data []byte) (_ string, isJSON bool) {
	var lines bytes.Buffer
	if !utf8.Valid(data) || json.Indent(&lines, data, "", "") != nil {
		return "", false
	}
	var text strings.Builder
	depth := 0
	for line := range bytes.Lines(bytes.TrimSpace(lines.Bytes())) {
		if line[0] == '}' || line[0] == ']' {
			depth--
		}
		text.WriteString(strings.Repeat("  ", depth))
		if text.Write(line[:min(len(line), shownText+1)]); text.Len() > shownText {
			break
		}
		if bytes.HasSuffix(line, []byte("{\n")) || bytes.HasSuffix(line, []byte("[\n")) {
			depth++
		}
	}
	return text.String(), true
}
