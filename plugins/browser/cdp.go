package main

import (
	"net/url"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// browserTarget has no id of one run of Chromium, so the URL outlasts a restart.
const browserTarget = "browser/default"

// cdpURL returns the WebSocket address of a target, with a key that admits to the CDP routes alone.
func cdpURL(t *pdk.Task, base, target string) (string, error) {
	link, err := pdk.Do(t, abi.SandboxLink, abi.None{})
	return "ws" + strings.TrimPrefix(base, "http") + "/cdp/devtools/" + target + "?link=" + link.Key, err
}

func cdpVersion(t *pdk.Task, _ struct{}) (any, error) {
	b, err := openBrowser(t)
	if err != nil {
		return nil, err
	}
	version := map[string]string{}
	if err := b.ask(request{Op: "cdp_version", NoHint: true}, &version); err != nil {
		return nil, err
	}
	if version["webSocketDebuggerUrl"], err = cdpURL(t, t.Request().BaseURL, browserTarget); err != nil {
		return nil, err
	}
	return nil, t.ReplyJSON(200, version)
}

func cdpList(t *pdk.Task, _ struct{}) (any, error) {
	b, err := openBrowser(t)
	if err != nil {
		return nil, err
	}
	var tabs []map[string]string
	if err := b.ask(request{Op: "cdp_list", NoHint: true}, &tabs); err != nil {
		return nil, err
	}
	for _, tab := range tabs {
		if tab["webSocketDebuggerUrl"], err = cdpURL(t, t.Request().BaseURL, "page/"+url.PathEscape(tab["id"])); err != nil {
			return nil, err
		}
	}
	return nil, t.ReplyJSON(200, tabs)
}

// target is a tab or, without an id, the browser.
type target struct {
	ID string `json:"id,omitempty"`
}

func cdpBrowser(t *pdk.Task, _ struct{}) (any, error) { return cdpPage(t, target{}) }

func cdpPage(t *pdk.Task, in target) (any, error) {
	b, err := openBrowser(t)
	if err == nil {
		_, err = b.call(request{Op: "admit_cdp", Input: in, NoHint: true})
	}
	if err != nil {
		return nil, err
	}
	return nil, b.relay(request{Op: "cdp", Input: in})
}
