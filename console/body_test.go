package console

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
)

func FuzzABodyIsShortTextAndJSONIsIndentedAsUsual(f *testing.F) {
	for _, seed := range []string{
		`{"a":{"b":[],"c":[{"d":"{\n"}]},"e":"]"}`, " 1.50 \r\n", `{"cut":`, "\xff", "\"\xff\"", "a\r\n\x1b[0m", "",
		strings.Repeat("[", 9000) + strings.Repeat("]", 9000), `"` + strings.Repeat("é", shownText) + `"`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		b := bodyOf(data)
		assert.LessOrEqual(t, len(b.Text), shownText+len("…"))
		assert.True(t, utf8.ValidString(b.Text))
		assert.Equal(t, json.Valid(data) && utf8.Valid(data), b.Kind == "JSON")
		if b.Kind == "JSON" && !b.Cut {
			var want bytes.Buffer
			assert.NoError(t, json.Indent(&want, bytes.TrimSpace(data), "", "  "))
			assert.Equal(t, want.String(), b.Text)
		}
	})
}
