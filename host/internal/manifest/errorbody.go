package manifest

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
)

// ErrorBody is the JSON with which the host reports a failure on a plugin's
// routes, for clients that expect another shape than the envelope.
type ErrorBody string

// Fill puts a failure in the place of the strings "{status}", "{code}" and "{message}".
func (b ErrorBody) Fill(status int, message string) json.RawMessage {
	quoted, _ := json.Marshal(message) // cannot fail
	code := strings.ToLower(strings.ReplaceAll(http.StatusText(status), " ", "_"))
	return json.RawMessage(strings.NewReplacer(`"{status}"`, strconv.Itoa(status), `"{code}"`, strconv.Quote(code), `"{message}"`, string(quoted)).Replace(string(b)))
}

func (b ErrorBody) valid() bool {
	return b == "" || json.Valid([]byte(b)) && json.Valid(b.Fill(http.StatusBadRequest, "a message"))
}
