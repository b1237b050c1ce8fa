package jetstream

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// jsonObject is a decoded JSON object whose numbers are json.Number, and so exact.
type jsonObject = map[string]any

// withUnknownFields returns cfg with the fields that its type lacks, taken from
// the config that an info endpoint reports. An update replaces the whole config,
// so it would reset whatever a newer server or client has set.
func (c *Client) withUnknownFields(ctx context.Context, infoEndpoint string, cfg any) (jsonObject, error) {
	var info struct {
		Config json.RawMessage `json:"config"`
	}
	if err := c.call(ctx, infoEndpoint, nil, &info); err != nil {
		return nil, err
	}
	return mergeUnknown(cfg, info.Config)
}

func mergeUnknown(cfg any, current []byte) (jsonObject, error) {
	old, err := decodeObject(current)
	if err != nil {
		return nil, fmt.Errorf("%w: the current config: %w", ErrInvalidReply, err)
	}
	encoded, err := encodeJSON(cfg)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidConfig, err)
	}
	next, err := decodeObject(encoded)
	if err == nil {
		keepUnknown(reflect.TypeOf(cfg), next, old)
	}
	return next, err
}

func decodeObject(data []byte) (object jsonObject, err error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	err = dec.Decode(&object)
	return object, err
}

// keepUnknown copies into next each field of old that the struct type t lacks, at any depth. If next
// has dropped a whole object, the unknown fields inside that object are dropped too.
func keepUnknown(t reflect.Type, next, old jsonObject) {
	known := jsonFields(t)
	for key, oldValue := range old {
		field, ok := known[key]
		if !ok {
			next[key] = oldValue
			continue
		}
		switch oldValue := oldValue.(type) {
		case jsonObject:
			keepUnknownInField(field, next, key, oldValue)
		case []any:
			if list, ok := next[key].([]any); ok && field.Elem().Kind() == reflect.Struct {
				keepUnknownInList(field.Elem(), list, oldValue)
			}
		}
	}
}

func keepUnknownInField(field reflect.Type, next jsonObject, key string, old jsonObject) {
	inner, present := next[key].(jsonObject)
	switch kind := field.Kind(); {
	case kind == reflect.Pointer && present:
		keepUnknown(field.Elem(), inner, old)
	case kind == reflect.Struct:
		// A struct that is no pointer cannot be dropped: it is only left out while it is zero.
		if !present {
			inner = jsonObject{}
		}
		keepUnknown(field, inner, old)
		next[key] = inner
	}
}

// keepUnknownInList pairs the entries of two lists, which may have been reordered
// or edited: first those that are the same source or transform in every respect,
// then those that are left and have the same name.
func keepUnknownInList(t reflect.Type, next, old []any) {
	next, old = slices.Clone(next), slices.Clone(old)
	for _, same := range []func(reflect.Type, jsonObject, jsonObject) bool{sameKnownFields, sameName} {
		next = slices.DeleteFunc(next, func(entry any) bool {
			object, _ := entry.(jsonObject)
			for i, candidate := range old {
				if candidate, ok := candidate.(jsonObject); ok && same(t, object, candidate) {
					keepUnknown(t, object, candidate)
					old[i] = nil
					return true
				}
			}
			return false
		})
	}
}

func sameKnownFields(t reflect.Type, a, b jsonObject) bool {
	return reflect.DeepEqual(asType(t, a), asType(t, b))
}

// sameName compares two sources by their stream's name and API prefix, and two transforms by their
// source filter.
func sameName(t reflect.Type, a, b jsonObject) bool {
	name := func(object jsonObject) string {
		switch entry := asType(t, object).(type) {
		case *StreamSource:
			if entry.External != nil {
				return entry.Name + " " + entry.External.APIPrefix
			}
			return entry.Name
		case *SubjectTransform:
			return entry.Source
		}
		return ""
	}
	return name(a) == name(b)
}

// asType decodes object into a new value of type t and returns a pointer to it, or nil if that fails.
func asType(t reflect.Type, object jsonObject) any {
	value := reflect.New(t).Interface()
	if data, err := json.Marshal(object); err != nil || json.Unmarshal(data, value) != nil {
		return nil
	}
	return value
}

// jsonFields returns the types of a struct's fields by their JSON names.
func jsonFields(t reflect.Type) map[string]reflect.Type {
	fields := make(map[string]reflect.Type, t.NumField())
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		fields[name] = field.Type
	}
	return fields
}
