package host

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyLoopbackGoesWithoutAPassword(t *testing.T) {
	t.Parallel()
	for address, exposed := range map[string]bool{
		"127.0.0.1:80": false, "127.3.2.1:0": false, "[::1]:80": false, "localhost:80": false,
		":80": true, "0.0.0.0:80": true, "[::]:80": true, "192.0.2.1:80": true, "": true,
	} {
		site, err := NewSite(address, "secret")
		require.NoError(t, err, address)
		assert.Equal(t, exposed, site.Exposed(), address)
		if _, err = NewSite(address, ""); exposed {
			assert.ErrorIs(t, err, ErrNeedsPassword, address)
		} else {
			assert.NoError(t, err, address)
		}
	}
}

func statusOf(s Site, host, password string) int {
	r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	if r.Host = host; password != "" {
		r.SetBasicAuth("someone", password)
	}
	s.guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
	return w.Code
}

func TestWithoutAPasswordTheHostMustNameLoopback(t *testing.T) {
	t.Parallel()
	for _, host := range []string{"localhost", "LocalHost.:9000", "127.0.0.1:8383", "[::1]:8383", "[::1]"} {
		assert.Equal(t, http.StatusOK, statusOf(Site{}, host, ""), host)
	}
	for _, host := range []string{"", "other.example:8383", "localhost.other.example", "127.0.0.1.other.example", "0.0.0.0:8383", "192.0.2.1"} {
		assert.Equal(t, http.StatusForbidden, statusOf(Site{}, host, "any"), host)
	}
}

func TestAPasswordIsNeededUnderEveryName(t *testing.T) {
	t.Parallel()
	for _, host := range []string{"localhost", "console.example"} {
		for password, want := range map[string]int{"sé:cret": 200, "": 401, "sé": 401, "sé:crets": 401} {
			assert.Equal(t, want, statusOf(Site{password: "sé:cret"}, host, password), password)
		}
	}
}

func TestTheURLOfAllAddressesIsOneThatOpens(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "http://localhost:80/", urlOf(&net.TCPAddr{IP: net.IPv6unspecified, Port: 80}))
	assert.Equal(t, "http://[::1]:80/", urlOf(&net.TCPAddr{IP: net.IPv6loopback, Port: 80}))
}
