package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/reprise-go/reprise/msg"
)

// JSON returns a handler that decodes each request for h, and encodes what h returns, with
// encoding/json. An empty request counts as {}. If a request cannot be decoded, or is null while In
// is a pointer, the caller gets the error 400 and h is not called. JSON returns nil if h is nil.
func JSON[In, Out any](h func(ctx context.Context, request *msg.Msg, body In) (Out, error)) Handler {
	if h == nil {
		return nil
	}
	return func(ctx context.Context, request *msg.Msg) (*msg.Msg, error) {
		body, err := decodeJSON[In](request.Data)
		if err != nil {
			return nil, err
		}
		result, err := h(ctx, request, body)
		if err != nil {
			return nil, err
		}
		data, err := json.Marshal(result)
		if err != nil {
			return nil, fmt.Errorf("service: encoding the reply: %w", err)
		}
		return &msg.Msg{Data: data}, nil
	}
}

func decodeJSON[T any](data []byte) (body T, err error) {
	if len(data) == 0 {
		data = []byte("{}")
	}
	if err := json.Unmarshal(data, &body); err != nil {
		return body, fmt.Errorf("%w: %w", &Error{Code: codeBadRequest, Description: describeJSONError(err)}, err)
	}
	if value := reflect.ValueOf(&body).Elem(); value.Kind() == reflect.Pointer && value.IsNil() {
		return body, &Error{Code: codeBadRequest, Description: "the request must not be null"}
	}
	return body, nil
}

// describeJSONError turns a decoding error into a text for the caller. It leaves out the names of
// Go types, and any error text from a type's own UnmarshalJSON.
func describeJSONError(err error) string {
	if syntax, is := errors.AsType[*json.SyntaxError](err); is {
		return fmt.Sprintf("the request is not JSON: %v, at byte %d", syntax, syntax.Offset)
	}
	switch mismatch, is := errors.AsType[*json.UnmarshalTypeError](err); {
	case !is:
		return "the request has an invalid value"
	case mismatch.Field == "":
		return "the request must not be a JSON " + mismatch.Value
	default:
		return fmt.Sprintf("the field %q must not be a JSON %s", mismatch.Field, mismatch.Value)
	}
}
