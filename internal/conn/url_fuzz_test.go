package conn

import (
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Whatever credentials stand before an advertised address, they change neither its host nor its port.
func FuzzAnAdvertisedAddressLosesOnlyItsLogin(f *testing.F) {
	f.Add("user:secret", "example.test", uint16(4222))
	f.Add("tls://u:p@ss]/[", "::1", uint16(1))
	f.Add("token", "fe80::1%eth0", uint16(65535))
	f.Add("", "[a@b", uint16(0))
	f.Fuzz(func(t *testing.T, login, text string, number uint16) {
		host, port, err := parseAdvertised(text)
		if err != nil {
			return
		}
		require.NotContains(t, host, "@")
		require.False(t, strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' }), "%q", host)
		if number != 0 {
			port = strconv.Itoa(int(number))
		}
		escaped := strings.Replace(host, "%", "%25", 1)
		for _, advertised := range []string{
			net.JoinHostPort(escaped, port),
			login + "@" + net.JoinHostPort(escaped, port),
			net.JoinHostPort(login+"@"+escaped, port), // As a server writes it.
		} {
			gotHost, gotPort, err := parseAdvertised(advertised)
			require.NoError(t, err, "%q", advertised)
			require.Equal(t, [2]string{host, port}, [2]string{gotHost, gotPort}, "%q", advertised)
		}
	})
}
