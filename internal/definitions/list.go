// Package definitions converts between the broker's JSON and topology. Listings
// of the management API and definitions files share the shape of their rows.
package definitions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"rmqtf/topology"
)

// List decodes a listing of the management API.
func List(kind *topology.KindInfo, data []byte) ([]topology.Object, error) {
	if kind.Section == parameters && kind.Kind != topology.KindOperatorPolicy {
		rows, err := decodeParameters(data, "")
		var objects []topology.Object
		for _, o := range rows {
			if o.ID().Kind == kind.Kind {
				objects = append(objects, o)
			}
		}
		return objects, err
	}
	return decodeRows(kind, data, "", true)
}

// Limits decodes the listing of vhost limits, by vhost.
func Limits(data []byte) (map[string]topology.Table, error) {
	var rows []struct {
		Vhost string         `json:"vhost"`
		Value topology.Table `json:"value"`
	}
	err := json.Unmarshal(data, &rows)
	limits := map[string]topology.Table{}
	for _, row := range rows {
		limits[row.Vhost] = row.Value
	}
	return limits, err
}

// decodeRows decodes an array of one kind. Rows that name no vhost get the
// given one.
func decodeRows(kind *topology.KindInfo, data []byte, vhost string, live bool) ([]topology.Object, error) {
	d := json.NewDecoder(bytes.NewReader(data))
	if token, err := d.Token(); err != nil || token != json.Delim('[') {
		return nil, errors.New("expected a JSON array")
	}
	var objects []topology.Object
	blank := kind.New(vhost, "")
	for d.More() {
		o := topology.Clone(blank)
		switch err := d.Decode(o); {
		case live && Vanished(err):
			continue
		case live && undefinedFlag(err):
		case err != nil:
			return nil, fmt.Errorf("item %d: %w", len(objects)+1, explain(err))
		}
		topology.Normalize(o)
		objects = append(objects, o)
	}
	_, err := d.Token()
	return objects, err
}

// Vanished recognises [] where a row belongs, which is how a broker lists an
// object that is deleted while it answers. The other rows still decode.
func Vanished(err error) bool {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	return ok && mismatch.Value == "array" && mismatch.Type.Kind() == reflect.Struct
}

// undefinedFlag recognises the text "undefined" where a flag belongs, which is
// how a broker lists one that an import left out. The default then stands.
func undefinedFlag(err error) bool {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	return ok && mismatch.Value == "string" && mismatch.Type.Kind() == reflect.Bool
}

// explain keeps Go's type names out of a message.
func explain(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%q cannot be a JSON %s", mismatch.Field, mismatch.Value)
	}
	return err
}

const parameters = "parameters"

// decodeParameters gives each runtime parameter the kind of its component. A
// vhost's limits come as a vhost with nothing else set.
func decodeParameters(data []byte, vhost string) ([]topology.Object, error) {
	var rows []json.RawMessage
	if err := json.Unmarshal(data, &rows); err != nil {
		return nil, explain(err)
	}
	objects := make([]topology.Object, len(rows))
	for i, row := range rows {
		head := struct {
			Component, Vhost, Name string
			Value                  json.RawMessage
		}{Vhost: vhost}
		err := json.Unmarshal(row, &head)
		o := topology.KindOfComponent(head.Component).New(head.Vhost, head.Name)
		_, isPolicy := o.(topology.AnyPolicy)
		switch {
		case err != nil:
		case head.Component == topology.LimitsComponent:
			v := &topology.Vhost{Name: head.Vhost}
			o, err = v, json.Unmarshal(head.Value, &v.Limits)
		case isPolicy:
			err = json.Unmarshal(head.Value, o)
		default:
			err = json.Unmarshal(row, o)
		}
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, explain(err))
		}
		topology.Normalize(o)
		objects[i] = o
	}
	return objects, nil
}
