package rules

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
)

// CutBase64 takes the field that a route's base64 key names out of a JSON
// body, and returns the rest and the field's bytes, which are empty if it is absent.
func CutBase64(body []byte, field string) (rest, data []byte, err error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &fields) != nil || fields[field] == nil {
		return body, nil, nil //nolint:nilerr // BuildInput says what is wrong with a body
	}
	text := fields[field]
	if text[0] == '"' && bytes.IndexByte(text, '\\') < 0 { // which spares two passes over it
		data, err = base64.StdEncoding.AppendDecode(nil, text[1:len(text)-1])
	} else {
		err = json.Unmarshal(text, &data)
	}
	if err != nil {
		return nil, nil, BadValue("must be a string in base64", field)
	}
	delete(fields, field)
	rest, err = json.Marshal(fields)
	return rest, data, err
}
