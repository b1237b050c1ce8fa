package conn

import (
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var goodURLs = map[string]server{
	"demo.example":              {host: "demo.example", port: "4222"},
	"h:1":                       {host: "h", port: "1"},
	"h:":                        {host: "h", port: "4222"},
	"NATS://h:065535/,":         {host: "h", port: "65535"},
	"Tls://10.0.0.1":            {host: "10.0.0.1", port: "4222", tls: true},
	"::1":                       {host: "::1", port: "4222"},
	"nats://[::1]":              {host: "::1", port: "4222"},
	"[2001:db8::1]:5":           {host: "2001:db8::1", port: "5"},
	"nats://[fe80::1%25eth0]:5": {host: "fe80::1%eth0", port: "5"},

	"ws://h":                  {host: "h", port: "80", websocket: true},
	"WSS://u:p@ss@[::1]/":     {host: "::1", port: "443", websocket: true, tls: true, login: Login{User: "u", Password: "p@ss"}, resource: url.URL{Path: "/"}},
	"ws://h:1//a%2Fb/?t=x%40": {host: "h", port: "1", websocket: true, resource: url.URL{Path: "//a/b/", RawPath: "//a%2Fb/", RawQuery: "t=x%40"}},
	"ws://h?t=x":              {host: "h", port: "80", websocket: true, resource: url.URL{RawQuery: "t=x"}},

	"token@h":                   {host: "h", port: "4222", login: Login{Token: "token"}},
	"nats://u:p@h:5":            {host: "h", port: "5", login: Login{User: "u", Password: "p"}},
	"nats://u%40x:a%2Cb+c@h":    {host: "h", port: "4222", login: Login{User: "u@x", Password: "a,b+c"}},
	"nats://u:p@ss:/?#100%@h:5": {host: "h", port: "5", login: Login{User: "u", Password: "p@ss:/?#100%"}},
	"u:a://b@h":                 {host: "h", port: "4222", login: Login{User: "u", Password: "a://b"}},
}

// badURLs maps each list to what its error says.
var badURLs = map[string]string{
	"":                           "none was given",
	" , ":                        "none was given",
	"nats://":                    "host is missing",
	"nats://u:secret@":           "host is missing",
	":4222":                      "host is missing",
	"http://u:secret@h":          "scheme must be",
	"secret://h":                 "scheme must be",
	"wss://a,nats://b":           "cannot be mixed",
	"a,ws://b":                   "cannot be mixed",
	"ws://a?list=1,secret":       "cannot be mixed",
	"ws://secret/x@h":            "unclear where the host begins",
	"ws://h?user=me@secret":      "unclear where the host begins",
	"ws://h/secret%zz":           "percent escape",
	"ws://h?token=secret x":      "percent escape",
	"ws://h?token=secret#x":      "percent escape",
	"ws:///secret":               "host is missing",
	"h:0":                        "port must be",
	"h:65536":                    "port must be",
	"nats://u:secret":            "port must be",
	"nats://u:secret:4222":       "neither a name nor",
	"nats://h/secret":            "neither a name nor",
	"nats://h?token=secret":      "neither a name nor",
	"nats://h:1/secret":          "only a ws:// or wss:// URL",
	"a b":                        "neither a name nor",
	"a,b,c:x":                    "number 3 in the list",
	"nats://secret,secret@h":     "%2C",
	"nats://secret,secret,end@h": "%2C",
}

func TestParseURLs(t *testing.T) {
	t.Parallel()
	for text, want := range goodURLs {
		got, err := parseURLs(text)
		require.NoError(t, err, text)
		assert.Equal(t, []*server{&want}, got, text)
	}
	got, err := parseURLs(" nats://a , tls://u:p@b:2,,token@c")
	require.NoError(t, err)
	assert.Equal(t, []*server{
		{host: "a", port: "4222"},
		{host: "b", port: "2", tls: true, login: Login{User: "u", Password: "p"}},
		{host: "c", port: "4222", login: Login{Token: "token"}},
	}, got)
}

func TestBadURLsNameTheCauseAndNoSecret(t *testing.T) {
	t.Parallel()
	for text, cause := range badURLs {
		_, err := parseURLs(text)
		if assert.ErrorIs(t, err, ErrInvalidURL, text) {
			assert.ErrorContains(t, err, cause, text)
			assert.NotContains(t, err.Error(), "secret", text)
		}
	}
}

func TestAnyEscapedLoginSurvives(t *testing.T) {
	t.Parallel()
	escape := func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }
	rapid.Check(t, func(t *rapid.T) {
		want := Login{User: rapid.String().Draw(t, "user"), Password: rapid.String().Draw(t, "password")}
		got, err := parseURLs("nats://" + escape(want.User) + ":" + escape(want.Password) + "@h:1")
		require.NoError(t, err)
		require.Equal(t, []*server{{host: "h", port: "1", login: want}}, got)
	})
}

func TestParseAdvertised(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"h:1": "h 1", "[::1]:1": "::1 1", "u@h:1": "h 1", "[u:p@h]:1": "h 1", "[u:p@::1]:1": "::1 1", "u:p@[::1]:1": "::1 1", "tls://u:p@h": "h 4222",
	} {
		host, port, err := parseAdvertised(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, host+" "+port)
	}
}

func FuzzParseURLs(f *testing.F) {
	for text := range goodURLs {
		f.Add(text)
	}
	for text := range badURLs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, list string) {
		servers, err := parseURLs(list)
		if err != nil {
			require.ErrorIs(t, err, ErrInvalidURL)
			return
		}
		require.NotEmpty(t, servers)
		for _, s := range servers {
			host, port, err := net.SplitHostPort(s.address())
			require.NoError(t, err)
			require.Equal(t, [2]string{s.host, s.port}, [2]string{host, port})

			// The URL that is shown names the same server, without the login.
			s.resource = url.URL{}
			again, err := parseURLs(strings.Replace(s.url(s.tls), "%", "%25", 1))
			require.NoError(t, err)
			require.Equal(t, []*server{{host: s.host, port: s.port, tls: s.tls, websocket: s.websocket}}, again)
		}
	})
}
