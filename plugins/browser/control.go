package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// resolutions are those that AIO Sandbox allows.
var resolutions = strings.Fields("640x480 800x600 1024x768 1280x720 1280x800 1280x960 1280x1024 1360x768 1400x1050 1600x1200 1680x1050 1920x1080 1920x1200")

type description struct {
	UserAgent    string `json:"user_agent"`
	CDPURL       string `json:"cdp_url"`
	VNCURL       string `json:"vnc_url"`
	CDPUIURL     string `json:"cdp_ui_url"`
	Viewport     size   `json:"viewport"`
	PageViewport size   `json:"page_viewport"`
}

func info(t *pdk.Task, _ struct{}) (description, error) {
	var got struct {
		description
		// BaseURL is the server's address in the sandbox.
		BaseURL string `json:"base_url"`
	}
	b, err := openForReply(t)
	if err == nil {
		err = b.ask(request{Op: "info"}, &got)
	}
	if err != nil {
		return description{}, err
	}
	base := t.Request().BaseURL
	if base == "" { // an MCP client or a plugin
		base = got.BaseURL
		t.AddHint("These URLs are for programs in the sandbox. GET /v1/browser/info gives those for others.")
	}
	got.VNCURL, got.CDPUIURL = base+"/#browser", base+"/#browser"
	got.CDPURL, err = cdpURL(t, base, browserTarget)
	return got.description, err
}

type liveness struct {
	Running bool `json:"running"`
}

// status starts nothing, and does not count as a use.
func status(t *pdk.Task, _ struct{}) (liveness, error) {
	s, err := pdk.OpenSession(t, abi.OpenArgs{Name: sessionName, Peek: true}, state{})
	if abi.CodeOf(err) == abi.CodeNotFound {
		return liveness{}, nil
	} else if err != nil || s.State.Proc == "" {
		return liveness{}, err
	}
	p := t.Process(s.State.Proc)
	return liveness{p.Refresh() == nil && p.Running}, nil
}

type configInput struct {
	Resolution *size `json:"resolution"`
}

func configure(t *pdk.Task, in configInput) (any, error) {
	if in.Resolution == nil {
		return nil, nil
	} else if !slices.Contains(resolutions, fmt.Sprintf("%dx%d", in.Resolution.Width, in.Resolution.Height)) {
		return nil, pdk.Invalid("resolution", "must be one of %s", strings.Join(resolutions, ", "))
	}
	b, _, err := lockBrowser(t)
	if err != nil {
		return nil, err
	}
	if err := b.ensureRunningLocked(); err != nil {
		return nil, err
	}
	if err := changeChoicesLocked(t, func(c *choices) { c.Resolution = in.Resolution }); err != nil {
		return nil, err
	}
	if _, err := b.call(request{Op: "resize", Input: in.Resolution}); err != nil {
		return nil, err
	}
	return nil, b.tellOfRestart()
}

type restartInput struct {
	Mode        string `json:"mode"`
	Locale      string `json:"locale"`
	FileDialogs bool   `json:"allow_file_selection_dialogs"`
	urlLists
}

func restart(t *pdk.Task, in restartInput) (any, error) {
	hasLists := in.Blocklist != nil || in.Allowlist != nil
	if in.FileDialogs {
		t.AddHint("A headless browser shows no file picker. Give a page its files with /v1/browser/page/upload_file.")
	}
	if in.Mode == "soft" {
		if hasLists || in.Locale != "" {
			return nil, pdk.Invalid("mode", `must be "hard" to change the locale or the lists of URLs`)
		}
		return pass(t, request{Op: "reconnect", label: "reconnect"})
	}
	b, _, err := lockBrowser(t)
	if err == nil && hasLists { // a bad list must not cost the open tabs
		if err = b.ensureRunningLocked(); err == nil {
			_, err = b.call(request{Op: "check_lists", Input: in.urlLists})
		}
	}
	if err != nil {
		return nil, err
	}
	if err := changeChoicesLocked(t, in.applyTo); err != nil {
		return nil, err
	}
	if err := b.stopLocked(); err != nil {
		return nil, err
	}
	// The client has asked for a new browser, so it needs no word of an earlier one.
	if err := b.UpdateWith(abi.UpdateArgs{Recovered: true}, func(s *state) { s.Notice = "" }); err != nil {
		return nil, err
	}
	t.Message = "The browser was restarted"
	return nil, b.startLocked()
}

func (in restartInput) applyTo(c *choices) {
	if in.Locale != "" {
		c.Locale = strings.ReplaceAll(in.Locale, "_", "-")
	}
	if in.Blocklist != nil {
		c.Blocklist = in.Blocklist
	}
	if in.Allowlist != nil {
		c.Allowlist = in.Allowlist
	}
}

func closeBrowser(t *pdk.Task, _ struct{}) (any, error) {
	b, _, err := lockBrowser(t)
	if err == nil {
		err = b.stopLocked()
	}
	if err != nil {
		return nil, err
	}
	t.Message = "The browser was closed"
	return nil, b.Close()
}

// onStop lets Chromium save its cookies before the sandbox's processes are killed.
func onStop(t *pdk.Task, _ struct{}, _ abi.Fired) error {
	s, err := pdk.FindSession[state](t, sessionName)
	if abi.CodeOf(err) == abi.CodeNotFound {
		return nil
	} else if err != nil || s.State.Proc == "" {
		return err
	}
	p := t.Process(s.State.Proc)
	if p.Signal("SIGTERM", abi.TargetProcess) != nil { // it has ended
		return nil
	}
	return p.Wait(closeTime)
}
