package pdktest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
	"github.com/sandhost/sandhost/abi/pdk/pdktest/internal/schema"
	"github.com/sandhost/sandhost/abi/pdk/pdktest/internal/toml"
	"github.com/sandhost/sandhost/abi/rules"
)

// manifest is the part of plugin.toml that changes what a handler sees. Finding
// the mistakes in that file is left to "sandhost plugin test".
type manifest struct {
	Name      string
	ErrorBody string `json:"error_body"`
	Grants    rules.Grants
	Routes    []route
	Tools     []route
	Languages []route
	Filter    struct{ Setup, Before, After string }

	found  bool
	config map[string]rules.Setting
}

// route is a way to a handler: a route, a tool or a language.
type route struct {
	Method, Path, Handler string
	Headers               []string
	Base64, Body          string
	Operator              bool
	Input                 map[string]any
}

func allGrants() rules.Grants {
	return rules.Grants{
		Spawn: []string{"*"}, Write: []string{"/"}, Call: []string{"*"},
		Sandboxes: []string{rules.ReadSandboxes, rules.EnterSandboxes, rules.ManageSandboxes},
	}
}

func (h *Host) loadManifest() {
	h.t.Helper()
	text, err := os.ReadFile("plugin.toml")
	if errors.Is(err, fs.ErrNotExist) {
		return
	} else if err == nil {
		h.manifest, err = parseManifest(string(text))
	}
	if err != nil {
		h.t.Fatalf("pdktest: plugin.toml: %v", err)
	}
	h.settings = h.encode(h.defaultSettings())
}

func parseManifest(text string) (manifest, error) {
	m := manifest{found: true, config: map[string]rules.Setting{}}
	document, err := toml.Parse(text)
	if err != nil {
		return m, err
	}
	// Settings do not pass through JSON, which would lose the types of numbers.
	config, _ := document["config"].(map[string]any)
	for key, value := range config {
		table, _ := value.(map[string]any)
		m.config[key] = rules.Setting{Type: fmt.Sprint(table["type"]), Default: table["default"]}
	}
	encoded, err := json.Marshal(document)
	if err != nil {
		return m, err
	}
	return m, json.Unmarshal(encoded, &m)
}

func (h *Host) defaultSettings() map[string]json.RawMessage {
	h.t.Helper()
	values := map[string]json.RawMessage{}
	for key, setting := range h.manifest.config {
		value, err := setting.Value(setting.Default)
		if err == nil {
			values[key], err = json.Marshal(value)
		}
		if err != nil {
			h.t.Fatalf("pdktest: plugin.toml: config.%s.default: %v", key, err)
		}
	}
	return values
}

// findRoute returns the route by which an input reaches a target; see [Host.Call].
func (m *manifest) findRoute(target string, input any) (route, bool) {
	if !m.found {
		return route{Handler: target}, true
	}
	routes := slices.Concat(m.Routes, m.Tools, m.Languages)
	switch input.(type) {
	case abi.CodeRequest, *abi.CodeRequest:
		routes = slices.Concat(m.Languages, routes)
	}
	for _, r := range routes {
		if r.Handler == target || r.Method+" "+r.Path == target {
			return r, true
		}
	}
	return route{}, false
}

// request admits a request as the server does, and starts its task.
func (h *Host) request(target string, input any, body []byte) *Reply {
	h.t.Helper()
	r, ok := h.manifest.findRoute(target, input)
	if !ok {
		h.t.Fatalf("pdktest: plugin.toml has no route, tool or language for %q, so no client could reach it", target)
	}
	if r.Operator && h.principal().Role != abi.RoleOperator {
		return &Reply{Status: 403, Body: h.encode(pdk.Envelope{Message: "only an operator may use this"}), host: h, handler: r.Handler}
	}
	payload, err := h.encode(input), error(nil)
	if r.Body == "prefixed" && body == nil {
		body = []byte{} // the input was its only message
	}
	if r.Base64 != "" {
		payload, body, err = rules.CutBase64(payload, r.Base64)
		body = append([]byte{}, body...)
	}
	if err == nil && (r.Method != "" || r.Input != nil) {
		payload, err = h.buildInput(r, payload, reflect.Indirect(reflect.ValueOf(input)).Kind() == reflect.Struct)
	}
	if bad, ok := errors.AsType[*rules.InputError](err); ok {
		return h.refuseInput(r.Handler, bad)
	} else if err != nil {
		h.t.Fatalf("pdktest: plugin.toml: handler %q: %v", r.Handler, err)
	}
	request := h.Request
	if h.manifest.found {
		request.Headers = maps.Clone(request.Headers)
		maps.DeleteFunc(request.Headers, func(name, _ string) bool {
			return !slices.ContainsFunc(r.Headers, func(listed string) bool { return rules.NamesHeader(listed, name) })
		})
	}
	_, reply := h.StartEvent(abi.Event{Handler: r.Handler, Request: &request}, payload, body)
	return reply
}

func (h *Host) buildInput(r route, body []byte, fromStruct bool) ([]byte, error) {
	s, err := rules.ReadSchema(r.Input)
	if err != nil {
		return nil, err
	}
	s.Validate = func(input map[string]any) []rules.FieldError {
		return schema.Validate(r.Input, input, func(what string) {
			h.t.Logf("pdktest: only the server checks %s, in the input of handler %q", what, r.Handler)
		})
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(body, &fields) // BuildInput says what is wrong with a body
	params := map[string]string{}
	for name, value := range fields {
		if strings.Contains(r.Path, "{"+name+"}") {
			var text string
			if json.Unmarshal(value, &text) != nil {
				text = string(value)
			}
			params[name] = text
		}
	}
	input, err := s.BuildInput(body, nil, params, nil)
	bad, refused := errors.AsType[*rules.InputError](err)
	if !refused || !fromStruct {
		return input, err
	}
	for _, fault := range bad.Fields {
		if len(fault.Loc) == 2 && slices.Contains([]string{`0`, `""`, `false`}, string(fields[fault.Loc[1]])) {
			delete(fields, fault.Loc[1])
		}
	}
	return s.BuildInput(h.encode(fields), nil, params, nil)
}

// refuseInput answers for the plugin, whose handler does not run.
func (h *Host) refuseInput(handler string, bad *rules.InputError) *Reply {
	const status = 422
	envelope := pdk.Envelope{Message: bad.Error()}
	for _, field := range bad.Fields {
		envelope.Detail = append(envelope.Detail, pdk.FieldError(field))
	}
	body := cmp.Or(string(rules.FillErrorBody(h.manifest.ErrorBody, status, bad.Error())), string(h.encode(envelope)))
	return &Reply{Status: status, Body: []byte(body), host: h, handler: handler}
}
