package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"strconv"
	"strings"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
)

// JSON returns a handler that decodes each body as [DecodeJSON] does, and passes the result to h. If a body cannot
// be decoded, h is not called, and the message fails permanently. If h is nil, so is the result.
func JSON[T any](h func(ctx context.Context, m *jetstream.Msg, body T) error) Handler {
	if h == nil {
		return nil
	}
	return func(ctx context.Context, m *jetstream.Msg) error {
		body, err := DecodeJSON[T](m)
		if err != nil {
			return err
		}
		return h(ctx, m, body)
	}
}

// DecodeJSON decodes a message's body by the rules of encoding/json, so unknown fields are ignored. If T
// is a pointer type, the body null is an error.
//
// The error is marked [ack.Permanent]. It names the faulty field, or the byte at which the body stops being JSON.
func DecodeJSON[T any](m *jetstream.Msg) (T, error) {
	var body, zero T
	data := bytes.TrimPrefix(m.Data(), []byte("\ufeff"))
	err := json.Unmarshal(data, &body)
	if syntax, is := errors.AsType[*json.SyntaxError](err); is && !json.Valid(data) {
		err = fmt.Errorf("it is not JSON at byte %d: %w", syntax.Offset, err)
	} else if err != nil {
		if path := faultyField[T](data, err); path != "" {
			err = fmt.Errorf("field %.200q: %w", path, err)
		}
	} else if v := reflect.ValueOf(&body).Elem(); v.Kind() == reflect.Pointer && v.IsNil() {
		err = errors.New("it is null")
	}
	if err != nil {
		return zero, ack.Permanent(fmt.Errorf("worker: decode the body as %v: %.1000w", reflect.TypeFor[T](), err))
	}
	return body, nil
}

// faultyField returns the path of the value that has caused a decoding error, such as "items[2].due", or
// "". The errors of types that decode themselves, such as time.Time, name no field. So faultyField
// decodes each member on its own, and descends into the one that fails with the same error.
func faultyField[T any](value []byte, fault error) (path string) {
	budget := 16 << 20 // Bytes to decode, which bounds the work for any body.
	var before, after string
	failsAlike := func(part string) bool {
		document := before + part + after
		budget -= len(document)
		err := json.Unmarshal([]byte(document), new(T))
		return err != nil && err.Error() == fault.Error()
	}
	for deeper := true; deeper; {
		deeper = false
		for m := range membersOf(value) {
			if budget < 0 || m.first && failsAlike(m.open[:1]+m.close) { // If the empty parent fails too, no member is to blame.
				break
			}
			if deeper = failsAlike(m.open + string(m.value) + m.close); deeper {
				path, value, before, after = path+m.step, m.value, before+m.open, m.close+after
				break
			}
		}
	}
	return strings.TrimPrefix(path, ".")
}

// jsonMember is a field of an object or an element of an array.
type jsonMember struct {
	value json.RawMessage
	first bool
	// step is the member's part of a path. open and close are the JSON around value that makes it the
	// only member of its parent.
	step, open, close string
}

// membersOf yields the members of a valid JSON value, if it has any.
func membersOf(value []byte) iter.Seq[jsonMember] {
	return func(yield func(jsonMember) bool) {
		d := json.NewDecoder(bytes.NewReader(value))
		kind, _ := d.Token()
		for i := 0; (kind == json.Delim('{') || kind == json.Delim('[')) && d.More(); i++ {
			m := jsonMember{first: i == 0, step: "[" + strconv.Itoa(i) + "]", open: "[", close: "]"}
			if kind == json.Delim('{') {
				name, _ := d.Token()
				quoted, _ := json.Marshal(name)
				m.step, m.open, m.close = fmt.Sprint(".", name), "{"+string(quoted)+":", "}"
			}
			if d.Decode(&m.value) != nil || !yield(m) {
				return
			}
		}
	}
}
