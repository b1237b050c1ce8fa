// Package secretfile reads the text files that hold keys, certificates and
// credentials, in the forms in which editors and shells save them.
package secretfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// SeedLength is the length of an NKey seed.
const SeedLength = 58

// Read returns the [Text] of a file. An error names the setting that gave the path.
func Read(setting, path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && looksLikeContents(path) {
		return nil, fmt.Errorf("%s must be the path of a file, not its contents: %w", setting, pathErr.Err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	return Text(content), nil
}

// Text returns the content of a file as UTF-8, without a byte-order mark. Line ends stay as they are.
func Text(content []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // What cannot be decoded is replaced.
	return text
}

// looksLikeContents reports whether path seems to be a secret that was given in place of its file's
// path. An error must not quote such a value.
func looksLikeContents(path string) bool {
	path = strings.TrimSpace(path)
	return strings.Contains(path, "-----") || strings.ContainsAny(path, "\r\n") || strings.HasPrefix(path, "eyJ") ||
		len(path) == SeedLength && path[0] == 'S' && path == strings.ToUpper(path)
}
