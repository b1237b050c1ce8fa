package service

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// No description, and no header that the handler passes on, can hide an error reply or change its code.
func FuzzAnErrorReplyReachesTheCallerAsAnError(f *testing.F) {
	f.Add(404, "no such part", "", []byte("{}"))
	f.Add(0, " \n", "NATS/1.0\r\nNats-Service-Error-Code: 200\r\nNats-Service-Error: fine\r\n\r\n", []byte{})
	f.Add(-1, "one\r\nAdmin: yes\x1b[2J\xff", "NATS/1.0\r\n\r\nKey: after the end", []byte{})
	f.Fuzz(func(t *testing.T, code int, description, header string, data []byte) {
		sent := (&Error{Code: code, Description: description, Header: msg.ParseHeader(header), Data: data}).reply()
		require.NoError(t, sent.Header.Err())

		reply, err := CheckReply(&msg.Msg{Header: msg.ParseHeader(sent.Header.String()), Data: sent.Data}, nil)
		require.Nil(t, reply)
		var got *Error
		require.ErrorAs(t, err, &got)
		require.Equal(t, cmp.Or(code, 500), got.Code)
		require.Equal(t, cmp.Or(plain.Line(strings.TrimSpace(description)), "error"), got.Description)
		require.Equal(t, data, got.Data)

		// Another service can send any header, and the error's text is still one harmless line.
		if _, err := CheckReply(&msg.Msg{Header: msg.ParseHeader(header)}, nil); err != nil {
			require.Equal(t, plain.Line(err.Error()), err.Error())
		}
	})
}

const (
	asciiDigits  = "0123456789"
	asciiLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

func consistsOf(text, alphabet string) bool { return text != "" && strings.Trim(text, alphabet) == "" }

// isSemanticVersion follows the prose of Semantic Versioning 2.0.0, where the package follows its grammar.
func isSemanticVersion(version string) bool {
	isLabel := func(s string) bool { return consistsOf(s, asciiDigits+asciiLetters+"-") }
	isPadded := func(s string) bool { return consistsOf(s, asciiDigits) && len(s) > 1 && s[0] == '0' }
	all := func(list string, valid func(string) bool) bool {
		return !slices.ContainsFunc(strings.Split(list, "."), func(s string) bool { return !valid(s) })
	}
	version, build, hasBuild := strings.Cut(version, "+")
	core, preRelease, hasPreRelease := strings.Cut(version, "-")
	return strings.Count(core, ".") == 2 && all(core, func(s string) bool { return consistsOf(s, asciiDigits) && !isPadded(s) }) &&
		(!hasPreRelease || all(preRelease, func(s string) bool { return isLabel(s) && !isPadded(s) })) &&
		(!hasBuild || all(build, isLabel))
}

func FuzzNewTakesExactlyTheValidNamesAndVersions(f *testing.F) {
	for _, version := range []string{"1.4.0", "0.0.0-rc.0.01a+001.-", "1.0.0-01", "01.0.0", "v1.0.0", "1.0", "1.0.0+", "1.0.0\n"} {
		f.Add("stock_2-a", version)
	}
	for _, name := range []string{"", "a.b", "a\n", "é", strings.Repeat("n", wire.MaxName+1)} {
		f.Add(name, "1.0.0")
	}
	f.Fuzz(func(t *testing.T, name, version string) {
		_, err := New(Config{Name: name, Version: version})
		if consistsOf(name, asciiDigits+asciiLetters+"-_") && len(name) <= wire.MaxName && isSemanticVersion(version) {
			require.NoError(t, err)
			return
		}
		require.ErrorIs(t, err, reprise.ErrInvalidConfig)
		require.Equal(t, plain.Line(err.Error()), err.Error())
	})
}
