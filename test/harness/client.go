package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

// J is a JSON object.
type J = map[string]any

var client = &http.Client{Timeout: 3 * patience, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// CloseIdleConnections closes those that earlier requests have left open.
func CloseIdleConnections() { client.CloseIdleConnections() }

// Reply is a server's answer. Its paths are like "data.outputs.0.text".
type Reply struct {
	Status int
	Header http.Header
	Body   []byte

	t    testing.TB
	what string
	json any
}

// Get sends a GET.
func (s *Server) Get(t testing.TB, path string) Reply {
	t.Helper()
	return s.Do(t, "GET", path, nil)
}

// Post sends a POST.
func (s *Server) Post(t testing.TB, path string, body any) Reply {
	t.Helper()
	return s.Do(t, "POST", path, body)
}

// Request builds a request. A body that is a string goes as it is, and any
// other as JSON, with the form type that "curl -d" sends. Headers come as
// name, value, name, value.
func (s *Server) Request(t testing.TB, method, path string, body any, headers ...string) *http.Request {
	t.Helper()
	var data []byte
	if text, ok := body.(string); ok {
		data = []byte(text)
	} else if body != nil {
		data, _ = json.Marshal(body)
	}
	r, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if s.token != "" {
		r.Header.Set("Authorization", "Bearer "+s.token)
	}
	for i := 0; i+1 < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			r.Host = headers[i+1]
		}
	}
	return r
}

// Do sends what [Server.Request] builds, and reads the whole reply. It and
// [Reply] report with Errorf, so other goroutines may use them.
func (s *Server) Do(t testing.TB, method, path string, body any, headers ...string) Reply {
	t.Helper()
	reply := Reply{t: t, what: fmt.Sprintf("%s %s %.300s", method, path, fmt.Sprint(body))}
	request := s.Request(t, method, path, body, headers...)
	response, err := client.Do(request)
	if err == nil {
		defer response.Body.Close()
		reply.Status, reply.Header = response.StatusCode, response.Header
		reply.Body, err = io.ReadAll(response.Body)
	}
	if err == nil && method != http.MethodHead && reply.Header.Get("Content-Type") == "application/json" {
		if err = json.Unmarshal(reply.Body, &reply.json); err == nil {
			err = checkContract(method, request.URL.EscapedPath(), reply.Status, reply.json)
		}
	}
	if err == nil && request.Host == request.URL.Host { // another host name is a port's or a site's
		err = s.checkDescribed(method, request.URL.EscapedPath(), reply)
	}
	if err != nil {
		reply.fail("%v", err)
	}
	return reply
}

func (r Reply) fail(format string, args ...any) {
	r.t.Helper()
	r.t.Errorf("%s\n\t%s\n\treply: %d %.2000s", r.what, fmt.Sprintf(format, args...), r.Status, r.Body)
}

// At returns the value at a path, or nil.
func (r Reply) At(path string) any {
	value := r.json
	for key := range strings.SplitSeq(path, ".") {
		switch v := value.(type) {
		case map[string]any:
			value = v[key]
		case []any:
			i, err := strconv.Atoi(key)
			if err != nil || i >= len(v) {
				return nil
			}
			value = v[i]
		default:
			return nil
		}
	}
	return value
}

// Text returns the string at a path, or "".
func (r Reply) Text(path string) string {
	text, _ := r.At(path).(string)
	return text
}

// Int returns the number at a path, or 0.
func (r Reply) Int(path string) int {
	n, _ := r.At(path).(float64)
	return int(n)
}

// Len returns the length of the array or object at a path.
func (r Reply) Len(path string) int {
	if list, ok := r.At(path).([]any); ok {
		return len(list)
	}
	object, _ := r.At(path).(map[string]any)
	return len(object)
}

// OK asserts success, and that each path below "data" has its value.
func (r Reply) OK(want ...J) Reply {
	r.t.Helper()
	if r.Status != http.StatusOK || r.At("success") != true {
		r.fail("want success")
		return r
	}
	for _, fields := range want {
		for path, value := range fields {
			var plain any
			encoded, _ := json.Marshal(value)
			_ = json.Unmarshal(encoded, &plain)
			if got := r.At("data." + path); !reflect.DeepEqual(got, plain) {
				r.fail("data.%s = %.500q, want %.500q", path, fmt.Sprint(got), fmt.Sprint(plain))
			}
		}
	}
	return r
}

// Has asserts that the string at a path contains each of the texts.
func (r Reply) Has(path string, texts ...string) Reply {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Text(path), text) {
			r.fail("want %q in %s", text, path)
		}
	}
	return r
}

// Fails asserts a failure with that status, whose message contains each of the texts.
func (r Reply) Fails(status int, texts ...string) Reply {
	r.t.Helper()
	if r.Status != status || r.At("success") != false {
		r.fail("want a failure with status %d", status)
		return r
	}
	return r.Has("message", texts...)
}
