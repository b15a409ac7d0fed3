package conformance

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// job is the recipe for a task.
type job struct {
	handler string
	// origin says what names the handler.
	origin   string
	event    abi.Event
	language bool
	// body is the request's streamed body, or nil.
	body []byte
	// input builds the payload, with text wherever any text will do.
	input func(text string) ([]byte, error)
}

func constant(input []byte) func(string) ([]byte, error) {
	return func(string) ([]byte, error) { return input, nil }
}

// unknownJob is a task for a handler that no module has.
func unknownJob(request bool) job {
	j := job{handler: "no-such-handler", origin: "a subscription", event: abi.Event{Fired: &abi.Fired{Index: abi.TimedOut}}, input: constant(nil)}
	if request {
		j.event = abi.Event{Request: &abi.Request{}}
		j.input = func(text string) ([]byte, error) { return json.Marshal(map[string]string{"code": text}) }
	}
	return j
}

// jobsOf returns a job for each place where a manifest names a handler.
func jobsOf(m *manifest.Manifest) []job {
	var jobs []job
	for _, route := range m.Routes {
		var body []byte
		if route.Body != "" || route.Base64 != "" {
			body = []byte{}
		}
		jobs = append(jobs, job{
			handler: route.Handler, origin: route.Method + " " + route.Path, body: body,
			event: abi.Event{Request: &abi.Request{BaseURL: "http://localhost"}},
			input: func(text string) ([]byte, error) { return routeInput(route, text) },
		})
	}
	for _, tool := range m.Tools {
		jobs = append(jobs, job{
			handler: tool.Handler, origin: "tool " + tool.Name, event: abi.Event{Request: &abi.Request{}},
			input: func(text string) ([]byte, error) { return routeInput(tool.Route(), text) },
		})
	}
	for _, l := range m.Languages {
		name := cmp.Or(l.Name, l.Family)
		jobs = append(jobs, job{
			handler: l.Handler, origin: "language " + name, language: true,
			event: abi.Event{Request: &abi.Request{Caller: "code"}},
			input: func(text string) ([]byte, error) {
				request := abi.CodeRequest{Language: name, Code: text, Runtime: l.Runtime, Timeout: 30}
				if l.Name == "" {
					request.Runtime = name // the family's runtimes each add a language
				}
				return json.Marshal(request)
			},
		})
		streamed := jobs[len(jobs)-1]
		streamed.origin, streamed.language = streamed.origin+", asked for a stream", false
		streamed.event = abi.Event{Request: &abi.Request{Caller: "code", Stream: true}}
		jobs = append(jobs, streamed)
	}
	for _, hook := range []job{{handler: m.OnLoad, origin: "on_load"}, {handler: m.OnStop, origin: "on_stop"}} {
		if hook.handler != "" {
			hook.event, hook.input = abi.Event{Fired: &abi.Fired{Index: abi.TimedOut}}, constant(nil)
			jobs = append(jobs, hook)
		}
	}
	if m.Filter != nil {
		jobs = append(jobs, filterJobs(*m.Filter)...)
	}
	return jobs
}

// filterJobs returns a job for each handler of a filter, about a command that is sent to bash.
func filterJobs(f manifest.Filter) (jobs []job) {
	request := func(text string) abi.FilterRequest {
		input, _ := json.Marshal(map[string]string{"command": text}) // strings always encode
		return abi.FilterRequest{
			Via: abi.ViaRoute, Sandbox: "default", Plugin: "bash", Handler: "exec", Name: "POST /v1/bash/exec",
			Input: input, Texts: []abi.RunText{{Field: "command", Text: text}},
		}
	}
	for _, j := range []job{
		{handler: f.Setup, origin: "filter.setup", input: constant([]byte("{}"))},
		{handler: f.Before, origin: "filter.before", input: func(text string) ([]byte, error) { return json.Marshal(request(text)) }},
		{handler: f.After, origin: "filter.after", input: func(text string) ([]byte, error) {
			return json.Marshal(abi.FilterResult{Request: request(text), Status: 200, Took: 1})
		}},
	} {
		if j.handler != "" {
			j.event = abi.Event{Request: &abi.Request{}}
			jobs = append(jobs, j)
		}
	}
	return jobs
}

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

// routeInput makes up a request, and passes it through the server's own checks.
func routeInput(route *manifest.Route, text string) ([]byte, error) {
	var top schema
	encoded, err := json.Marshal(route.Input)
	if err == nil {
		err = json.Unmarshal(encoded, &top)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read its schema: %w", err)
	}
	for _, parameter := range pathParameter.FindAllStringSubmatch(route.Path, -1) {
		top.Required = append(top.Required, parameter[1])
	}
	top.Type = "object"
	body, err := json.Marshal(top.example(text))
	if err != nil {
		return nil, err
	}
	input, err := route.BuildInput(body, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("cannot make up an input (%w); give the field an examples list in plugin.toml", err)
	}
	return input, nil
}

// schema is as much of JSON Schema as it takes to make up a value.
type schema struct {
	Type             any               `json:"type"`
	Examples         []any             `json:"examples"`
	Const            any               `json:"const"`
	Default          any               `json:"default"`
	Enum             []any             `json:"enum"`
	AnyOf            []schema          `json:"anyOf"`
	OneOf            []schema          `json:"oneOf"`
	Required         []string          `json:"required"`
	Properties       map[string]schema `json:"properties"`
	Items            *schema           `json:"items"`
	MinItems         int               `json:"minItems"`
	Format           string            `json:"format"`
	MinLength        int               `json:"minLength"`
	MaxLength        *int              `json:"maxLength"`
	Minimum          *float64          `json:"minimum"`
	ExclusiveMinimum *float64          `json:"exclusiveMinimum"`
	Maximum          *float64          `json:"maximum"`
}

// UnmarshalJSON also takes the schemas true and false, as ones that say nothing.
func (s *schema) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return nil
	}
	type plain schema
	return json.Unmarshal(data, (*plain)(s))
}

func (s schema) example(text string) any {
	for _, given := range [][]any{s.Examples, {s.Const}, {s.Default}, s.Enum} {
		if len(given) > 0 && given[0] != nil {
			return given[0]
		}
	}
	choices := slices.Concat(s.AnyOf, s.OneOf)
	kind := s.Type
	if kinds, ok := kind.([]any); ok && len(kinds) > 0 {
		kind = kinds[0]
	}
	switch {
	case kind == "object", kind == nil && s.Properties != nil:
		required := s.Required
		if len(choices) > 0 {
			required = append(required, choices[0].Required...)
		}
		object := map[string]any{}
		for _, name := range required {
			object[name] = s.Properties[name].example(text)
		}
		return object
	case kind == nil && len(choices) > 0:
		return choices[0].example(text)
	case kind == "array":
		list := make([]any, max(s.MinItems, 1))
		for i := range list {
			list[i] = cmp.Or(s.Items, &schema{}).example(text)
		}
		return list
	case kind == "integer", kind == "number":
		return s.number()
	case kind == "boolean":
		return false
	}
	return s.fit(text)
}

func (s schema) number() float64 {
	n := 1.0
	if s.Minimum != nil {
		n = max(n, *s.Minimum)
	}
	if s.ExclusiveMinimum != nil {
		n = max(n, *s.ExclusiveMinimum+1)
	}
	if s.Maximum != nil {
		n = min(n, *s.Maximum)
	}
	return n
}

func (s schema) fit(text string) string {
	const maxID = 256
	if s.Format == "id" {
		text = text[:min(len(text), maxID)]
	}
	if s.MaxLength != nil {
		text = text[:min(len(text), *s.MaxLength)]
	}
	return text + strings.Repeat("x", max(0, s.MinLength-len(text)))
}
