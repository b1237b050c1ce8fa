// Package secretfile reads the text files that hold keys, certificates and
// credentials, in the forms in which editors and shells save them.
package secretfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"unicode/utf16"
)

// SeedLength is the length of an NKey seed.
const SeedLength = 58

// Read returns a file as UTF-8 without a byte-order mark and with "\n" line ends.
// An error names the setting that gave the path.
func Read(setting, path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && looksLikeContents(path) {
		return nil, fmt.Errorf("%s must be the path of a file, not its contents: %w", setting, pathErr.Err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	switch {
	case bytes.HasPrefix(text, []byte{0xff, 0xfe}):
		text = fromUTF16(text, binary.LittleEndian)
	case bytes.HasPrefix(text, []byte{0xfe, 0xff}):
		text = fromUTF16(text, binary.BigEndian)
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), nil
}

// looksLikeContents catches a secret that was given in place of its path, and
// that an error must therefore not repeat.
func looksLikeContents(path string) bool {
	path = strings.TrimSpace(path)
	return strings.Contains(path, "-----") || strings.ContainsAny(path, "\r\n") || strings.HasPrefix(path, "eyJ") ||
		len(path) == SeedLength && path[0] == 'S' && path == strings.ToUpper(path)
}

func fromUTF16(b []byte, order binary.ByteOrder) []byte {
	units := make([]uint16, len(b)/2)
	for i := range units {
		units[i] = order.Uint16(b[2*i:])
	}
	return []byte(string(utf16.Decode(units)))
}
