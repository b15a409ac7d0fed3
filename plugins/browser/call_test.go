package main

import (
	"encoding/json"
	"testing"
)

func TestLabelsLeaveOutSecrets(t *testing.T) {
	for _, c := range []struct{ op, input, want string }{
		{"navigate", `{"url": "https://ada:secret@example.com/in?token=secret#secret"}`, "navigate https://example.com/in"},
		{"navigate", `{"url": "data:text/plain,secret"}`, "navigate"},
		{"fill", `{"selector": "#password", "text": "secret"}`, "fill #password"},
		{"tool_fill", `{"index": 1, "value": "secret"}`, "fill"},
		{"action", `{"action_type": "TYPING", "text": "secret"}`, "action TYPING"},
		{"set_cookies", `{"cookies": [{"name": "a", "value": "secret"}]}`, "set cookies"},
	} {
		if got := label(c.op, json.RawMessage(c.input)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.input, got, c.want)
		}
	}
}
