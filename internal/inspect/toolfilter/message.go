package toolfilter

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// filterMessages takes one JSON-RPC message or a batch. What it does not remove
// keeps its spelling.
func filterMessages(data jsontext.Value, keep func(string) bool) (jsontext.Value, error) {
	if !data.IsValid() { // which refuses repeated keys too
		return nil, errMalformed
	}
	filter := func(message jsontext.Value) (jsontext.Value, error) {
		return editMember(message, "result", func(result jsontext.Value) (jsontext.Value, error) {
			return editMember(result, "tools", func(tools jsontext.Value) (jsontext.Value, error) {
				return filterTools(tools, keep)
			})
		})
	}
	if data.Kind() == '[' {
		return editItems(data, filter)
	}
	return filter(data)
}

func filterTools(tools jsontext.Value, keep func(string) bool) (jsontext.Value, error) {
	if tools.Kind() != '[' {
		return tools, nil
	}
	return editItems(tools, func(tool jsontext.Value) (jsontext.Value, error) {
		names, kept := 0, false
		_, err := editMember(tool, "name", func(name jsontext.Value) (jsontext.Value, error) {
			text, err := jsontext.AppendUnquote(nil, name)
			names, kept = names+1, err == nil && keep(string(text))
			return name, nil
		})
		if names != 1 || !kept {
			return nil, err
		}
		return tool, err
	})
}

type edit func(jsontext.Value) (jsontext.Value, error)

// editMember replaces the value of an object's member, in any case, since some
// clients' decoders ignore it. A value that is no object is returned as it is.
func editMember(object jsontext.Value, name string, change edit) (jsontext.Value, error) {
	decoder := jsontext.NewDecoder(bytes.NewReader(object))
	if open, err := decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return object, err
	}
	var edited jsontext.Value
	copied := 0
	for decoder.PeekKind() != '}' {
		key, err := decoder.ReadToken()
		if err != nil {
			return nil, errMalformed
		}
		wanted := strings.EqualFold(key.String(), name)
		value, err := decoder.ReadValue()
		if err != nil {
			return nil, errMalformed
		}
		if !wanted {
			continue
		}
		end := int(decoder.InputOffset())
		edited, copied = append(edited, object[copied:end-len(value)]...), end
		if value, err = change(value); err != nil {
			return nil, err
		}
		edited = append(edited, value...)
	}
	return append(edited, object[copied:]...), nil
}

// editItems replaces each item of a list, and drops those that become nil.
func editItems(list jsontext.Value, change edit) (jsontext.Value, error) {
	decoder := jsontext.NewDecoder(bytes.NewReader(list))
	if _, err := decoder.ReadToken(); err != nil {
		return nil, errMalformed
	}
	var items [][]byte
	for decoder.PeekKind() != ']' {
		item, err := decoder.ReadValue()
		if err != nil {
			return nil, errMalformed
		}
		if item, err = change(item); err != nil {
			return nil, err
		}
		if item != nil {
			items = append(items, item.Clone())
		}
	}
	return slices.Concat([]byte("["), bytes.Join(items, []byte(",")), []byte("]")), nil
}
