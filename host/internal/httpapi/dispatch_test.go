package httpapi

import (
	"net/http"
	"testing"
)

func TestEventsAreSentOnlyIfPreferred(t *testing.T) {
	for accept, want := range map[string]bool{
		"":                                    false,
		"*/*":                                 false,
		"Text/Event-Stream":                   true,
		"text/event-stream, */*":              true,
		"text/event-stream;q=0":               false,
		"text/event-stream;q=0.5, */*":        false,
		"application/json, text/event-stream": false,
		"application/json;q=0.9, text/event-stream": true,
	} {
		if got := acceptsEvents(&http.Request{Header: http.Header{"Accept": {accept}}}); got != want {
			t.Errorf("%q gives %v", accept, got)
		}
	}
}
