package profile

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// The errors of a context's file have fixed forms, so that none can repeat a secret.
func FuzzAContextIsReadOrRefusedWithoutQuotingIt(f *testing.F) {
	for _, text := range []string{`{"url":"h","password":"s"}`, "{\n\"token\": s3cret}", `{"PASSWORD":123}`, `{"tls_first":"s"}`, `"s"`, "null", ""} {
		f.Add([]byte(text))
	}
	fixedForms := regexp.MustCompile(`^(line \d+ is not valid JSON|"[a-z_]+" must be a (string|bool)|it is not a JSON object)$`)
	f.Fuzz(func(t *testing.T, text []byte) {
		var p Profile
		if err := decode(text, &p); err != nil {
			require.Regexp(t, fixedForms, err.Error())
			return
		}
		var object map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(text, &object))
		require.NotNil(t, object)
		require.Empty(t, p.Context+p.CredsText, "a file cannot set these")
	})
}

func FuzzASecretComesBackFromEachKindOfReference(f *testing.F) {
	for _, secret := range []string{"s3cret", " pä😀 \r\n", "env://OTHER", `C:\key`, "\n"} {
		f.Add(secret)
	}
	f.Fuzz(func(t *testing.T, secret string) {
		if !utf8.ValidString(secret) {
			return
		}
		const byteOrderMark = "\ufeff"
		var littleEndian, bigEndian []byte
		for _, unit := range utf16.Encode([]rune(byteOrderMark + secret)) {
			littleEndian, bigEndian = binary.LittleEndian.AppendUint16(littleEndian, unit), binary.BigEndian.AppendUint16(bigEndian, unit)
		}
		embed := func(content []byte) string { return "data:;base64," + base64.StdEncoding.EncodeToString(content) }
		references := []string{"env://SECRET", "ENV:SECRET", embed([]byte(byteOrderMark + secret)), embed(littleEndian), embed(bigEndian)}
		if !strings.HasPrefix(secret, byteOrderMark) {
			references = append(references, embed([]byte(secret)))
		}
		getenv := func(name string) string { return map[string]string{"SECRET": secret}[name] }

		// A reference is followed once, even if the secret looks like another reference.
		want := strings.TrimRight(secret, "\r\n")
		for _, reference := range references {
			p := Profile{Identity: Identity{Token: reference, Creds: reference}}
			err := p.follow(Profile{}, getenv)
			if want == "" {
				require.Error(t, err, reference)
				continue
			}
			require.NoError(t, err, reference)
			require.Equal(t, Identity{Token: want, CredsText: want}, p.Identity, reference)
		}

		// A scheme has two letters or more and then a colon. Text without one is the secret itself.
		if strings.LastIndexByte(secret, ':') < 2 {
			p := Profile{Identity: Identity{Token: secret}}
			require.NoError(t, p.follow(Profile{}, getenv))
			require.Equal(t, secret, p.Token)
		}
	})
}
