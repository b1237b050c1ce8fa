package show

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/reprise-go/reprise/internal/plain"
)

// JSON writes a value as one line. It also escapes the control characters that encoding/json lets
// through, so that none reaches a terminal. A decoder still gets the original text.
func JSON[T any](w io.Writer, value T) error {
	text, err := marshal(value)
	if err == nil {
		_, err = fmt.Fprintln(w, text)
	}
	return err
}

// JSONArray writes an array as its items come, one on a line.
type JSONArray[T any] struct {
	To    io.Writer
	begun bool
}

// Add writes an item.
func (a *JSONArray[T]) Add(item T) error {
	text, err := marshal(item)
	if err != nil {
		return err
	}
	before := ",\n"
	if !a.begun {
		before, a.begun = "[\n", true
	}
	_, err = io.WriteString(a.To, before+text)
	return err
}

// End closes the array. If it is not called, the output is invalid JSON, so that no decoder
// mistakes a partial list for a complete one.
func (a *JSONArray[T]) End() error {
	end := "\n]\n"
	if !a.begun {
		end = "[]\n"
	}
	_, err := io.WriteString(a.To, end)
	return err
}

func marshal[T any](value T) (string, error) {
	var encoded, safe strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	text := strings.TrimSuffix(encoded.String(), "\n")
	if !strings.ContainsFunc(text, plain.Steers) {
		return text, nil
	}
	for _, r := range text {
		if plain.Steers(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String(), nil
}
