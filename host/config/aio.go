package config

import (
	"fmt"
	"slices"
	"strings"
)

// aioVariables are variables of AIO Sandbox's that the server does not read itself. A plugin may
// take one as a setting, and any other that is set gets a warning with the advice.
var aioVariables = []struct {
	// names has spaces between them. One that ends in "*" stands for all with that start.
	names, advice string
	// secret says that they may hold a credential, so no plugin may take them.
	secret bool
}{
	{"AIO_API_KEY", "set AUTH_TOKEN, or the server asks for no token", true},
	{"PROXY_SERVER PROXY_AUTH_CMD", "give the server HTTPS_PROXY and HTTP_PROXY, which then apply to all sandboxes", true},
	{"PROXY_EXCLUDE PROXY_INCLUDE PROXY_BYPASS_LIST", "give the server NO_PROXY, with the hosts to reach without its proxy", false},
	{"PROXY_MAP DNS_OVER_HTTPS_TEMPLATES TINYPROXY_PORT", "the server resolves names for sandboxes; see docs/network.md", false},
	{"BROWSER_URL_ALLOWLIST BROWSER_URL_BLOCKLIST", "use allow and deny in [sandbox.network], which bind the browser too", false},
	{"BROWSER_REMOTE_DEBUGGING_*", "connect to the cdp_url that GET /v1/browser/info gives", false},
	{"BROWSER_* HOMEPAGE CHROME_UI_LANG DISPLAY_WIDTH DISPLAY_HEIGHT DISABLE_BROWSER", "docs/browser.md lists the browser's settings", false},
	{"DISABLE_VNC VNC_SERVER_PORT WEBSOCKET_PROXY_PORT DISPLAY_DEPTH ENABLE_CJK_IME", "there is no desktop; the console has a page that shows the browser", false},
	{"EXTRA_MCP_SERVERS", "add [mcp.NAME] entries to sandbox.toml", true},
	{"MCP_SERVERS_CONFIG MCP_FILTER_SERVERS MCP_SERVER_PORT MCP_SERVER_BROWSER_PORT DISABLE_MCP_BROWSER", "/mcp has the tools of the plugins and of the [mcp.NAME] entries in sandbox.toml", false},
	{"SANDBOX_SHUTDOWN_HOOKS", "register each with POST /v1/sandbox/hooks", false},
	{"SANDBOX_SHUTDOWN_HOOKS_TIMEOUT", "set limits.stop_time in sandbox.toml", false},
	{"WAIT_PORTS WAIT_FILES WAIT_TIMEOUT WAIT_INTERVAL", "wait in RUN_HOOK_PRE_SERVICES, which holds requests back until it ends", false},
	{"MAX_SHELL_SESSIONS", "set plugins.shell.config.max_sessions in sandbox.toml", false},
	{"PYTHON_CODE_EXEC_VERSION", "set PYTHON_VERSION", false},
	{"NODE_CODE_EXEC_VERSION DISABLE_NODEJS_REPL NODEJS_REPL_PORT*", "Node is the one on PATH, and starts at first use; see docs/nodejs.md", false},
	{"JUPYTER_POOL_SIZE", "docs/jupyter.md lists the kernels' settings", false},
	{"PUBLIC_PORT PUBLIC_LISTEN_IPV4 PUBLIC_LISTEN_IPV6 AUTH_BACKEND_PORT GEM_SERVER_PORT", "the server has one address, which SANDHOST_LISTEN sets", false},
	{"USER_UID USER_GID", "see docs/users.md", false},
	{"LOG_TOOL_TRACE LOG_STDOUT_SERVER", "the log goes to stderr; set SANDHOST_LOG_LEVEL, or server.audit_log in sandbox.toml", false},
	{"AIO_SKILLS_PATH", `it needs the plugin "aio"`, false},
	{"OPENCODE_JSON OPENCODE_PORT AIO_CLI_SKILL_ENABLED", "install and configure that program in an image, or in RUN_HOOK_PRE_SERVICES", true},
	{"RUN_HOOK_*", "the hooks are RUN_HOOK_INIT, RUN_HOOK_PRE_SERVICES and RUN_HOOK_POST_READY", true},
}

// findAIOVariable returns the advice for one of [aioVariables], or "" for any other name.
func findAIOVariable(name string) (advice string, secret bool) {
	for _, group := range aioVariables {
		for pattern := range strings.FieldsSeq(group.names) {
			if start, family := strings.CutSuffix(pattern, "*"); name == pattern || family && strings.HasPrefix(name, start) {
				return group.advice, group.secret
			}
		}
	}
	return "", false
}

// PluginMayRead reports whether a plugin may take a variable of the server's environment as a setting.
func PluginMayRead(variable string) bool {
	advice, secret := findAIOVariable(variable)
	return advice != "" && !secret
}

// IgnoredVariables returns a warning for each variable of AIO Sandbox's that is set and has no effect.
// Taken lists those that plugins read. No warning quotes a value.
func (c *Config) IgnoredVariables(taken []string) (warnings []string) {
	for _, entry := range c.Environ {
		name, _, _ := strings.Cut(entry, "=")
		if advice, _ := findAIOVariable(name); advice != "" && c.Getenv(name) != "" && !slices.Contains(taken, name) && !slices.Contains(startHookVariables, name) {
			warnings = append(warnings, fmt.Sprintf("%s is a variable of AIO Sandbox's that has no effect here; %s", name, advice))
		}
	}
	slices.Sort(warnings)
	return slices.Compact(warnings)
}

// The variables that hold commands for the default sandbox to run when the server starts.
const (
	HookInit        = "RUN_HOOK_INIT"
	HookPreServices = "RUN_HOOK_PRE_SERVICES"
	HookPostReady   = "RUN_HOOK_POST_READY"
)

var startHookVariables = []string{HookInit, HookPreServices, HookPostReady}

// StrictHooks reports whether a start hook that fails is to end the server.
func (c *Config) StrictHooks() (bool, error) {
	text := strings.TrimSpace(c.Getenv("RUN_HOOKS_STRICT"))
	if text == "" {
		return false, nil
	}
	strict, err := ParseSwitch(text)
	if err != nil {
		return false, fmt.Errorf("RUN_HOOKS_STRICT: %w", err)
	}
	return strict, nil
}
