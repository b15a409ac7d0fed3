package manifest

import (
	"encoding/json"
	"strconv"
	"strings"
)

// PortErrors words the failures on numbered host names, for clients that expect JSON there.
type PortErrors struct {
	// Body is JSON. [PortErrors.Fill] lists its placeholders.
	Body string `toml:"body"`
	// Missing is the message for a sandbox that is gone or suspended, and Closed that for a port on which nothing listens.
	Missing string `toml:"missing"`
	Closed  string `toml:"closed"`
}

// Fill puts a failure in the place of the strings "{status}", "{message}", "{detail}", "{sandbox}" and "{port}".
func (e *PortErrors) Fill(status int, message, detail, sandbox string, port uint16) []byte {
	quote := func(text string) string {
		quoted, _ := json.Marshal(text) // a string always can be
		return string(quoted)
	}
	return []byte(strings.NewReplacer(
		`"{status}"`, strconv.Itoa(status), `"{port}"`, strconv.Itoa(int(port)),
		`"{message}"`, quote(message), `"{detail}"`, quote(detail), `"{sandbox}"`, quote(sandbox),
	).Replace(e.Body))
}

func (e *PortErrors) valid() bool { return e == nil || json.Valid(e.Fill(0, "", "", "", 0)) }
