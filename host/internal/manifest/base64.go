package manifest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
)

// CutBase64 takes the route's [Route.Base64] field out of a JSON body, and
// returns the rest and the field's bytes, which are empty if it is absent.
func (r *Route) CutBase64(body []byte) (rest, data []byte, err error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &fields) != nil || fields[r.Base64] == nil {
		return body, nil, nil //nolint:nilerr // BuildInput says what is wrong with a body
	}
	text := fields[r.Base64]
	if text[0] == '"' && bytes.IndexByte(text, '\\') < 0 { // which spares two passes over it
		data, err = base64.StdEncoding.AppendDecode(nil, text[1:len(text)-1])
	} else {
		err = json.Unmarshal(text, &data)
	}
	if err != nil {
		return nil, nil, BadValue("must be a string in base64", r.Base64)
	}
	delete(fields, r.Base64)
	rest, err = json.Marshal(fields)
	return rest, data, err
}
