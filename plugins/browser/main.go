// Command browser is the plugin behind /v1/browser and /cdp. It keeps one Node process in
// the sandbox, the bridge, which starts Chromium and drives it with playwright-core. Most
// handlers only pass their input on. The bridge's source is in the folder of that name.
package main

import (
	"encoding/json"

	"github.com/sandhost/sandhost/abi/pdk"
)

var settings struct {
	options
	Disabled    bool  `json:"disabled"`
	IdleTimeout int64 `json:"idle_timeout"`
	// SandboxFlag is "--no-sandbox" or empty, as AIO Sandbox has it.
	SandboxFlag string `json:"sandbox_flag"`
}

// These operations of the bridge are handlers of the same name. Those that act are shown in the console.
var (
	reads = []string{
		"html", "text", "markdown", "elements", "find_text", "console", "tabs", "cookies", "requests", "tool_downloads", "tool_links", "tool_screenshot",
	}
	acts = []string{
		"navigate", "back", "forward", "reload", "click", "fill", "type", "press_key", "hot_key", "hover", "select_option", "check", "uncheck",
		"upload_file", "fill_form", "scroll", "scroll_to", "scroll_to_element", "record", "export_console", "evaluate", "wait",
		"open_tab", "close_tab", "activate_tab", "set_cookies", "clear_cookies", "save_state", "load_state",
		"headers", "scoped_headers", "add_route", "remove_route", "export_har",
		"tool_action", "tool_evaluate", "tool_fill", "tool_scroll", "tool_select",
	}
)

func init() {
	pdk.Settings(&settings)
	for _, op := range reads {
		pdk.Route(op, func(t *pdk.Task, in json.RawMessage) (pdk.Text, error) { return pass(t, request{Op: op, Input: in}) })
	}
	for _, op := range acts {
		pdk.Route(op, func(t *pdk.Task, in json.RawMessage) (pdk.Text, error) {
			return pass(t, request{Op: op, Input: in, label: label(op, in)})
		})
	}
	pdk.Route("action", action)
	pdk.Route("screenshot", replyWithFile("screenshot"))
	pdk.Route("proxy_pac", replyWithFile("proxy_pac"))
	pdk.Route("captcha", captcha)

	pdk.Route("info", info)
	pdk.Route("status", status)
	pdk.Route("config", configure)
	pdk.Route("restart", restart)
	pdk.Route("close", closeBrowser)
	pdk.Subscription("stop", onStop)

	pdk.Route("cdp_version", cdpVersion)
	pdk.Route("cdp_list", cdpList)
	pdk.Route("cdp_browser", cdpBrowser)
	pdk.Route("cdp_page", cdpPage)
	pdk.Route("watch", watch)
	pdk.Messages("from_client", fromClient)
	pdk.Subscription("from_bridge", fromBridge)
}

func main() {}
