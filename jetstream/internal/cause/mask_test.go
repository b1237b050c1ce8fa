package cause

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// masked has errors with their causes.
var masked = [][2]string{
	{"", "(no error)"},
	{" \n\t", "(no error)"},
	{"panic: boom\n\n\tmain.go:17 +0x1d\x00\xff", "panic: boom main.go:*"},

	{"dial tcp 10.0.3.7:5432: connect: connection refused", "dial tcp *: connect: connection refused"},
	{"dial tcp [2001:db8::1]:443: i/o timeout", "dial tcp *: i/o timeout"},
	{"dial tcp6 [fe80::abcd%eth0]:80: connect: no route to host", "dial tcp6 *: connect: no route to host"},
	{"read tcp 10.0.0.1:51234->10.0.0.2:443: read: connection reset by peer", "read tcp *: read: connection reset by peer"},
	{"dial tcp: lookup api.example.com on 127.0.0.53:53: no such host", "dial tcp: lookup api.example.com on *: no such host"},
	{"dial db.internal:5432 and localhost:6379", "dial * and *"},
	{`Get "https://api.example.com/v1/orders/8841/items?page=2&q=x": context deadline exceeded`, `Get "https://api.example.com/v1/orders/*/items?*": context deadline exceeded`},
	{`Post "http://localhost:8080/hook": EOF`, `Post "http://*/hook": EOF`},
	{"connect postgres://app:hunter@db/shop: refused", "connect postgres://*/shop: refused"},
	{"x509: certificate has expired or is not yet valid: current time 2026-03-04T05:06:07Z is after 2026-01-01T00:00:00+01:00", "x509: certificate has expired or is not yet valid: current time * is after *"},
	{"http2: server sent GOAWAY and closed the connection; LastStreamID=1999, ErrCode=NO_ERROR", "http2: server sent GOAWAY and closed the connection; LastStreamID=*, ErrCode=NO_ERROR"},

	{"failed to connect to `user=app database=shop`: 10.1.2.3:5432 (db): server error", "failed to connect to *: * (db): server error"},
	{"Error 1062 (23000): Duplicate entry 'ann@example.com' for key 'users.email'", "Error 1062 (23000): Duplicate entry * for key 'users.email'"},
	{`ERROR: invalid input syntax for type uuid: "abc" (SQLSTATE 22P02)`, "ERROR: invalid input syntax for type uuid: * (SQLSTATE 22P02)"},
	{"rpc error: code = NotFound desc = user 42 not found", "rpc error: code = NotFound desc = user * not found"},
	{
		"operation error S3: ListObjectsV2, https response error StatusCode: 403, RequestID: 4KQW9ZT0, HostID: ab/Cd+efG/hi=, api error AccessDenied",
		"operation error S3: ListObjectsV2, https response error StatusCode: 403, RequestID: *, HostID: *, api error AccessDenied",
	},
	{`strconv.ParseInt: parsing "12x": invalid syntax`, "strconv.ParseInt: parsing *: invalid syntax"},
	{"invalid character '}' looking for beginning of value", "invalid character * looking for beginning of value"},
	{"open /tmp/upload-839201/invoice_17.pdf: no such file or directory", "open /tmp/*.pdf: no such file or directory"},
	{"runtime error: index out of range [5] with length 3", "runtime error: index out of range [*] with length *"},
	{
		`status 402: {"error":{"code":"card_declined","charge":"ch_3Nx","amount":12.5,"name":"Ann","message":"No funds in 3 cards"}}`,
		`status 402: {"error":{"code":"card_declined","charge":*,"amount":*,"name":*,"message":"No funds in * cards"}}`,
	},
	{`body "{\"error\":\"busy\",\"user\":\"ann\"}"`, `body "{\"error\":\"busy\",\"user\":*}"`},
	{`user "O'Neil \"Bo\"" can't pay for 'it's mine', “x”`, "user * can't pay for *"},
	{`unclosed "quote 17`, `unclosed "quote *`},

	{"charge cus_9s6XK: status 503", "charge *: status 503"},
	{"order 404 not found", "order * not found"},
	{"order 503: service unavailable", "order *: service unavailable"},
	{"POST /charge: unknown order: 404", "POST /charge: unknown order: *"},
	{"get order: 404", "get order: *"},
	{"query returned 500 rows", "query returned * rows"},
	{"expected 12 items, got 404", "expected * items, got *"},
	{"unknown zip code 94107", "unknown zip code *"},
	{"status: 3 of 5 done", "status: * of * done"},
	{"took 1m30.5s, 250µs or 3 seconds for 1,024 bytes (1.5 MiB, -3%)", "took * or * for * (*%)"},
	{"expired Mon, 02 Jan 2026 15:04:05 GMT; May I retry", "expired *; May I retry"},
	{"no route for orders.4711.created", "no route for orders.*.created"},
	{"ids [1 2 3], cus_9s6XK, cus_abcde and ord-123", "ids [*], * and *"},
	{"订单123不存在", "订单*不存在"},
}

// kept has errors that are their own causes.
var kept = []string{
	"context deadline exceeded", "unexpected EOF", "sql: no rows in result set", "invalid id: must be positive",
	"HTTP 404", "http=502", "HTTP/1.1 503", "HTTP/2 429", "http_503", "status 503", "status code: 429", "status=500", "status_code=418",
	"unexpected status (502)", "status was 500", `{"status":"503"}`, `{"status": 503}`, "response code 401",
	"503 Service Unavailable", "gateway said 503 service unavailable", "fetch: 404 not found", "origin 404 Not Found", "404 page not found",
	"server returned 502", "got 404", "got a 404 from billing", "responded with 429", "failed with 503", "want 200, got 500",
	"POST /charge: 503", "call https://pay.example.com/charge: 404", "unexpected status from billing: 503", "bad response from server: 502: try later",
	`unexpected response "404 Not Found"`, `connection error: desc = "transport: authentication handshake failed"`,
	"webhook: 500 error", "googleapi: Error 403: quota", "upstream error: 503", "smtp 550", "send: 550 5.1.1 user unknown",
	`ERROR: duplicate key value violates unique constraint "users_email_key" (SQLSTATE 23505)`,
	`ERROR: relation "orders" does not exist (SQLSTATE 42P01)`, "Error 1213: Deadlock found", "ORA-00942: table or view does not exist",
	"E11000 duplicate key error", "errno 111", "exit status 2", "err_code=10071", "code=-32601", "ECONNREFUSED", "ENOTRECOVERABLE",
	"rpc error: code = DeadlineExceeded desc = context deadline exceeded", "api error ProvisionedThroughputExceededException",
	"InvalidAccessKeyId XMLHttpRequest HTTPError userUUID PostgreSQL DynamoDB KMSDisabledException",
	"tls.X509KeyPair: invalid UTF-8 or utf8 in s3, sha256, base64", "(*billing.Client).Charge: std::bad_alloc",
	"json: cannot unmarshal string into Go struct field Order.total_cents of type int64", `json: unknown field "colour"`,
	`declined: "INSUFFICIENT_FUNDS"`, "Zahlungsmethode ungültig",
}

func TestWhatVariesIsMasked(t *testing.T) {
	for _, c := range masked {
		assert.Equal(t, c[1], Of(c[0]))
	}
}

func TestWhatTellsCausesApartIsKept(t *testing.T) {
	for _, text := range kept {
		assert.Equal(t, text, Of(text))
	}
}

func TestErrorsOfOneShapeHaveOneCause(t *testing.T) {
	source := new(rand.PCG)
	random := rand.New(source)
	const digits, lower, upper = "0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	draw := func(alphabet string, n int) string {
		id := make([]byte, n)
		for i := range id {
			id[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(id)
	}
	hex := func(n int) string { return draw(digits+"abcdef", n) }
	base62 := func(n int) string { return draw(digits+lower+upper, n) }
	raw := func(n int) []byte { return []byte(draw("\x00\x00\x00\x01\x7f\xab\xcd\xef\xfb\xff"+lower, n)) }
	moment := func(layout string) func() string {
		return func() string { return time.Unix(random.Int64N(1<<32), random.Int64N(1e9)).UTC().Format(layout) }
	}

	for kind, value := range map[string]func() string{
		"number":   func() string { return fmt.Sprint(random.IntN(600)) },
		"float":    func() string { return fmt.Sprint(random.NormFloat64() * 1e-4) },
		"duration": func() string { return time.Duration(random.Int64N(1 << random.IntN(50))).String() },
		"size": func() string {
			return fmt.Sprint(random.IntN(999), []string{" B", " KiB", "MB", " bytes"}[random.IntN(4)])
		},
		"UUID":      func() string { return hex(8) + "-" + hex(4) + "-4" + hex(3) + "-" + hex(4) + "-" + hex(12) },
		"short hex": func() string { return hex(8) },
		"long hex":  func() string { return hex(40) },
		"ULID":      func() string { return "01" + draw(digits+"ABCDEFGHJKMNPQRSTVWXYZ", 24) },
		"base62":    func() string { return base62(22) },
		"base36":    func() string { return draw(digits+lower, 20) },
		"base64":    func() string { return base64.StdEncoding.EncodeToString(raw(20)) },
		"base64url": func() string { return draw(digits+lower+upper+"-_", 21) },
		"prefixed":  func() string { return "cus_" + base62(5) },
		"long":      func() string { return "pi_" + base62(14) },
		"numbered":  func() string { return fmt.Sprint("ord-", random.IntN(1000)) },
		"IPv4":      func() string { return netip.AddrFrom4([4]byte(raw(4))).String() },
		"IPv6":      func() string { return netip.AddrFrom16([16]byte(raw(16))).String() },
		"IPv6 port": func() string { return netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw(16))), 443).String() },
		"MAC":       func() string { return net.HardwareAddr(raw(6)).String() },
		"host":      func() string { return fmt.Sprint(draw(lower, 5), ".example.com:", random.IntN(65536)) },
		"e-mail":    func() string { return draw(lower, 4) + "." + draw(lower, 6) + "+x@" + draw(lower, 5) + ".org" },
		"quoted":    func() string { return strconv.Quote("a" + draw(lower+` "\{:`, 8)) },
		"RFC 3339":  moment(time.RFC3339Nano),
		"RFC 1123":  moment(time.RFC1123),
		"Unix date": moment(time.UnixDate),
		"Go time":   moment("2006-01-02 15:04:05.999999999 -0700 MST"),
		"long date": moment("Monday, January 2, 2006 3:04 PM"),
	} {
		source.Seed(1, 2) // For each kind, or the map's order would decide which values it gets.
		for _, shape := range []string{"order %s not found", "charge %s: status 503", "sync (%s) failed"} {
			for range 1000 {
				text := fmt.Sprintf(shape, value())
				if !assert.Equal(t, fmt.Sprintf(shape, "*"), Of(text), "%s: %s", kind, text) {
					break
				}
			}
		}
	}
}

func TestALongCauseKeepsBothEnds(t *testing.T) {
	for _, middle := range []string{"and so on ", "語"} {
		cause := Of("save order: " + strings.Repeat(middle, 500) + ": disk full")
		assert.Regexp(t, "^save order: .* … .*: disk full$", cause)
		assert.InDelta(t, longestCause-20, len(cause), 20)
	}
}

func checkCause(t *testing.T, text string) {
	t.Helper()
	cause := Of(text)
	require.NotEmpty(t, cause, "%q", text)
	require.LessOrEqual(t, len(cause), longestCause, "%q", text)
	require.True(t, utf8.ValidString(cause) && !strings.ContainsFunc(cause, unicode.IsControl), "%q", text)
	require.Equal(t, cause, Of(cause), "%q", text)
}

func TestAnySpliceOfErrorsHasAShortCauseThatIsItsOwn(t *testing.T) {
	texts := slices.Clone(kept)
	for _, c := range masked {
		texts = append(texts, c[0])
	}
	random := rand.New(rand.NewPCG(3, 4))
	for range 10_000 {
		var text string
		for range random.IntN(40) {
			from := texts[random.IntN(len(texts))]
			from = from[random.IntN(len(from)+1):]
			text += from[:random.IntN(len(from)+1)]
		}
		checkCause(t, text)
	}
}

func FuzzOf(f *testing.F) {
	for _, c := range masked {
		f.Add(c[0])
	}
	f.Fuzz(checkCause)
}

func BenchmarkOf(b *testing.B) {
	for name, text := range map[string]string{
		"short": "charge order 48211: status 503 from the payment gateway",
		"long":  `charge order 48211: Post "https://pay.example.com/v1/charges": dial tcp 10.0.3.7:443: i/o timeout`,
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Of(text)
			}
		})
	}
}
