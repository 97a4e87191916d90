package riverexecutor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
)

// encode returns an input or a result as JSON. what says which, for the error.
func encode[T any](what string, v T) ([]byte, error) {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(&v); err != nil {
		return nil, fmt.Errorf("%s cannot be encoded: %w", what, err)
	}
	data := bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
	if len(data) > maxPayload {
		return nil, fmt.Errorf("%s is too large: %d bytes of JSON, over the limit of 16 MiB; store it elsewhere, and pass its name", what, len(data))
	}
	return data, nil
}

// decode is json.Unmarshal, but it does not round an integer inside an
// interface value.
func decode[T any](data []byte) (T, error) { return decodeWith[T](newDecoder(data), data) }

// decodeWhole is decode for an input, of which no part may be left out.
func decodeWhole[T any](data []byte) (T, error) {
	strict := newDecoder(data)
	strict.DisallowUnknownFields()
	v, err := decodeWith[T](strict, data)
	if err == nil {
		return v, nil
	}
	// A MarshalJSON method may write fields that the type does not have.
	if v, err := decode[T](data); err == nil && encodesTo(v, data) {
		return v, nil
	}
	return v, fmt.Errorf("the stored input does not fit the type %T: %w", v, err)
}

// encodesTo reports whether v's JSON is data, but for the order of fields.
func encodesTo[T any](v T, data []byte) bool {
	again, err := json.Marshal(&v)
	if err != nil {
		return false
	}
	before, errBefore := decode[any](data)
	after, errAfter := decode[any](again)
	return errBefore == nil && errAfter == nil && reflect.DeepEqual(before, after)
}

func newDecoder(data []byte) *json.Decoder { return json.NewDecoder(bytes.NewReader(data)) }

func decodeWith[T any](d *json.Decoder, data []byte) (v T, err error) {
	exact := hasLongInteger(data)
	if exact {
		d.UseNumber()
	}
	if err := d.Decode(&v); err != nil {
		return *new(T), err
	}
	if exact {
		restoreFloats(reflect.ValueOf(&v).Elem())
	}
	return v, nil
}

// hasLongInteger reports whether data has 16 digits in a row. A float64 holds
// every shorter integer.
func hasLongInteger(data []byte) bool {
	digits := 0
	for _, b := range data {
		digits++
		if b < '0' || b > '9' {
			digits = 0
		} else if digits == 16 {
			return true
		}
	}
	return false
}

// restoreFloats undoes Decoder.UseNumber in v, for each number that
// fitsFloat64. It leaves alone what an UnmarshalJSON method has made.
func restoreFloats(v reflect.Value) {
	if reflect.PointerTo(v.Type()).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return
	}
	switch v.Kind() {
	case reflect.Interface:
		if v.IsNil() || !v.CanSet() {
			return
		}
		if n, ok := reflect.TypeAssert[json.Number](v); !ok {
			restoreFloats(v.Elem())
		} else if f, ok := fitsFloat64(n); ok {
			v.Set(reflect.ValueOf(f))
		}
	case reflect.Pointer:
		if !v.IsNil() {
			restoreFloats(v.Elem())
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() || field.Anonymous {
				restoreFloats(value)
			}
		}
	case reflect.Slice, reflect.Array:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return
		}
		for i := range v.Len() {
			restoreFloats(v.Index(i))
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			settable := reflect.New(value.Type()).Elem()
			settable.Set(value)
			restoreFloats(settable)
			v.SetMapIndex(key, settable)
		}
	}
}

// fitsFloat64 returns n as a float64, unless n is out of range, or an integer
// that would then be printed differently.
func fitsFloat64(n json.Number) (float64, bool) {
	f, err := n.Float64()
	if err != nil || strings.ContainsAny(n.String(), ".eE") {
		return f, err == nil
	}
	printed, err := json.Marshal(f)
	return f, err == nil && string(printed) == n.String()
}
