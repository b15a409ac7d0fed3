package rules

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
)

// FillErrorBody puts a failure in the place of the strings "{status}", "{code}"
// and "{message}" in a manifest's error_body.
func FillErrorBody(body string, status int, message string) json.RawMessage {
	quoted, _ := json.Marshal(message) // cannot fail
	code := strings.ToLower(strings.ReplaceAll(http.StatusText(status), " ", "_"))
	return json.RawMessage(strings.NewReplacer(`"{status}"`, strconv.Itoa(status), `"{code}"`, strconv.Quote(code), `"{message}"`, string(quoted)).Replace(body))
}
