package manifest

import (
	"encoding/json"
	"net/http"

	"github.com/sandhost/sandhost/abi/rules"
)

// ErrorBody is the JSON with which the host reports a failure on a plugin's
// routes, for clients that expect another shape than the envelope.
type ErrorBody string

// Fill puts a failure in the place of the strings "{status}", "{code}" and "{message}".
func (b ErrorBody) Fill(status int, message string) json.RawMessage {
	return rules.FillErrorBody(string(b), status, message)
}

func (b ErrorBody) valid() bool {
	return b == "" || json.Valid([]byte(b)) && json.Valid(b.Fill(http.StatusBadRequest, "a message"))
}
