package pdktest

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"

	"github.com/sandhost/sandhost/abi"
)

// principal returns [Host.Principal], with its default.
func (h *Host) principal() abi.Principal {
	return cmp.Or(h.Principal, abi.Principal{Role: abi.RoleOperator, Subject: "token"})
}

// Exec returns what a filter hears of a command that a client sends to the bash plugin.
func Exec(command string) abi.FilterRequest {
	input, _ := json.Marshal(map[string]string{"command": command}) // strings always encode
	return abi.FilterRequest{
		Via: abi.ViaRoute, Sandbox: "default", Plugin: "bash", Handler: "exec", Name: "POST /v1/bash/exec",
		Input: input, Texts: []abi.RunText{{Field: "command", Text: command}},
	}
}

// Setup runs the filter's "setup" handler, if it has one. Its error would stop a server's start.
func (h *Host) Setup() (setup abi.FilterSetup, err error) {
	h.t.Helper()
	if h.manifest.Filter.Setup != "" {
		err = h.askFilter(h.manifest.Filter.Setup, nil, &setup)
	}
	return setup, err
}

// Before returns the filter's verdict on a request. As on a server, one that
// its setup does not ask to hear of passes, and a failure refuses.
func (h *Host) Before(r abi.FilterRequest) abi.Verdict {
	h.t.Helper()
	return h.verdict("before", h.manifest.Filter.Before, r, func() any { return r })
}

// After is [Host.Before] for the "after" handler, when a request has got a whole reply.
func (h *Host) After(r abi.FilterRequest, status int, body any) abi.Verdict {
	h.t.Helper()
	return h.verdict("after", h.manifest.Filter.After, r, func() any {
		reply := h.newLog(h.root)
		reply.data, reply.closed = h.encode(body), true
		return abi.FilterResult{Request: r, Status: status, Body: new(reply.describe())}
	})
}

func (h *Host) verdict(key, handler string, r abi.FilterRequest, input func() any) (verdict abi.Verdict) {
	h.t.Helper()
	if handler == "" {
		h.t.Fatalf("pdktest: plugin.toml has no filter.%s", key)
	}
	if !h.hears(r) {
		return abi.Verdict{Action: abi.ActionPass}
	}
	if err := h.askFilter(handler, input(), &verdict); err != nil {
		return abi.Verdict{Action: abi.ActionRefuse, Reason: err.Error()}
	}
	return verdict
}

func (h *Host) hears(r abi.FilterRequest) bool {
	h.t.Helper()
	setup, err := h.Setup()
	if err != nil {
		h.t.Fatalf("pdktest: the filter's setup failed: %v", err)
	}
	if setup.Hear == abi.HearNone || setup.Hear == abi.HearText && len(r.Texts) == 0 {
		return false
	}
	return len(setup.Match) == 0 || slices.ContainsFunc(setup.Match, func(pattern string) bool {
		matcher, err := regexp.Compile(pattern)
		if err != nil {
			h.t.Fatalf("pdktest: the filter's setup: %v", err)
		}
		return slices.ContainsFunc(r.Texts, func(text abi.RunText) bool { return matcher.MatchString(text.Text) })
	})
}

func (h *Host) askFilter(handler string, input, out any) error {
	h.t.Helper()
	_, reply := h.StartEvent(abi.Event{Handler: handler, Request: new(h.Request)}, h.encode(input), nil)
	if reply.Wait().Status != 200 {
		return errors.New(reply.Envelope().Message)
	}
	return json.Unmarshal(reply.Body, out)
}
