package worker

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/jstest"
)

type order struct {
	ID    int8
	Items []struct {
		Count int       `json:"count"`
		Due   time.Time `json:"due"`
	} `json:"items"`
	Hosts     map[string]netip.Addr `json:"hosts"`
	Signature []byte                `json:"signature"`
	Price     price                 `json:"price"`
}

// price refuses itself as a whole.
type price struct{ Currency string }

func (p *price) UnmarshalJSON(data []byte) error {
	type plain price
	if err := json.Unmarshal(data, (*plain)(p)); err != nil || p.Currency != "" {
		return err
	}
	return errors.New("no currency")
}

func withBody(body string) *jetstream.Msg {
	m, _ := jstest.NewMsg(jstest.Delivery{Data: []byte(body)})
	return m
}

func TestJSONPassesTheBodyAndTheResultOn(t *testing.T) {
	result := errors.New("no stock")
	h := JSON(func(_ context.Context, _ *jetstream.Msg, o *order) error {
		assert.EqualValues(t, 7, o.ID)
		return result
	})
	for _, body := range []string{`{"id":7}`, "\ufeff{\"id\": 7, \"added later\": true}\r\n"} {
		assert.Same(t, result, h(t.Context(), withBody(body)), body)
	}
	assert.Nil(t, JSON[order](nil))
}

func TestBodyThatCannotBeDecodedIsPermanentAndNamesTheField(t *testing.T) {
	h := JSON(func(context.Context, *jetstream.Msg, *order) error { return nil })
	for body, want := range map[string]string{
		`{"id":"7"}`:                            `field "id": json: cannot unmarshal string`,
		`{"id":300}`:                            `field "id": json: cannot unmarshal number 300`,
		`{"items":[{"count":1},{"count":1.5}]}`: `field "items[1].count": `,
		`{"id":1,"items":[{},{"count":1,"due":"Friday"}]}`: `field "items[1].due": parsing time "Friday"`,
		`{"items":{"count":1}}`:                            `field "items": json: cannot unmarshal object`,
		`{"hosts":{"a":"::1","b\n\u001b":"nowhere"}}`:      `field "hosts.b\n\x1b": ParseAddr`,
		`{"signature":"?"}`:                                `field "signature": illegal base64`,
		`{"price":{"amount":1}}`:                           `field "price": no currency`,
		`[1]`:                                              `*worker.order: json: cannot unmarshal array`,
		`{"id":7,}`:                                        `it is not JSON at byte 9`,
		`{"id":7} {"id":8}`:                                `it is not JSON at byte 10`,
		``:                                                 `it is not JSON at byte 0`,
		`null`:                                             `it is null`,
	} {
		err := h(t.Context(), withBody(body))
		assert.ErrorContains(t, err, want, body)
		kind, _ := ack.Decide(nil, ack.Attempt{Err: err})
		assert.Equal(t, ack.Term, kind, body)
	}
}

// counted counts how often it is decoded, and takes only 0.
type counted struct{}

var decodes int

func (*counted) UnmarshalJSON(data []byte) error {
	if decodes++; string(data) != "0" {
		return errors.New("not zero")
	}
	return nil
}

func TestSearchForTheFieldIsBounded(t *testing.T) {
	const elements = 10_000
	decodes = 0
	_, err := DecodeJSON[map[string][]counted](withBody(`{"` + strings.Repeat("k", 500_000) + `":[` + strings.Repeat("0,", elements) + `1]}`))
	require.ErrorContains(t, err, "not zero")
	assert.Less(t, len(err.Error()), 400)
	assert.Less(t, decodes, 2*elements+100, "each element has been decoded under its huge key")
}

func TestErrorOfAHugeValueIsShort(t *testing.T) {
	_, err := DecodeJSON[order](withBody(`{"items":[{"due":"` + strings.Repeat("9", 100_000) + `"}]}`))
	require.ErrorAs(t, err, new(*time.ParseError))
	assert.Less(t, len(err.Error()), 1100)
}

func FuzzDecodeJSON(f *testing.F) {
	f.Add(`{"id":1,"items":[{},{"count":1,"due":"Friday"}],"hosts":{"a":"b"}}`)
	f.Fuzz(func(t *testing.T, body string) {
		want := json.Unmarshal([]byte(strings.TrimPrefix(body, "\ufeff")), new(order))
		if _, err := DecodeJSON[order](withBody(body)); want == nil {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, want.Error())
		}
	})
}
