package fleet

import (
	"cmp"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// Of the server's environment, which may hold anything, anywhereVariables pass to every confined sandbox.
// hostVariables name the host's locales and files, so they do not pass to an image.
var (
	anywhereVariables = []string{"TZ", "TERM"}
	hostVariables     = []string{
		"LANG", "LANGUAGE", "LC_*", "PYENV_ROOT", "PYENV_VERSION", "JAVA_HOME",
		"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "PIP_CERT",
	}
)

var proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"}

// chromiumFlags adds to the command line of every build of Chromium. That does not start with its own
// sandbox as root, or where it may make no namespaces.
const chromiumFlags = "CHROME_EXTRA_FLAGS"

// ServerEnv is the server's environment without its credentials, and with sandbox.env over it.
func ServerEnv(cfg *config.Config) map[string]string {
	env := sandbox.Inherit(cfg.Environ, cfg.Auth.Token)
	maps.Copy(env, cfg.Sandbox.Env)
	return env
}

// unconfinedEnv returns the environment of a sandbox that has all of the server's access.
func (s *settings) unconfinedEnv(sb *sandbox.Sandbox, serverURL string) map[string]string {
	env := ServerEnv(s.Config)
	env["HOME"], env["WORKSPACE"], env["SANDBOX_BASE_URL"] = sb.Home, sb.Workspace, serverURL
	env["SANDHOST_BROWSER_TOOLS"] = s.BrowserTools() // a confined sandbox has that folder as a mount
	if os.Geteuid() == 0 {
		env[chromiumFlags] = cmp.Or(env[chromiumFlags], "--no-sandbox")
	}
	return env
}

// confinedEnv returns the environment of a confined sandbox, before its template's and its own.
// The sandbox reaches the server at proxyPort on its loopback or, if that is 0, at serverURL.
func (s *settings) confinedEnv(sb *sandbox.Sandbox, sys system, serverURL string, proxyPort int) map[string]string {
	passed := slices.Concat(anywhereVariables, s.Sandbox.PassEnv)
	if sys.env == nil {
		passed = append(passed, hostVariables...)
	}
	if proxyPort == 0 {
		passed = append(passed, proxyVariables...)
	} else {
		serverURL = "http://127.0.0.1:" + strconv.Itoa(proxyPort)
	}
	env := sandbox.Inherit(s.Environ, s.Auth.Token)
	maps.DeleteFunc(env, func(name, _ string) bool {
		return name == "PATH" || !slices.ContainsFunc(passed, func(pattern string) bool {
			matches, _ := path.Match(pattern, name) // a bad pattern matches nothing
			return matches
		})
	})
	env["HOME"], env["USER"], env["LOGNAME"], env["SHELL"] = sb.Home, sb.User, sb.User, "/bin/bash"
	switch {
	case sb.Level.Emulated: // it has no pip or npm, and its requests pass the gate without a proxy
		maps.DeleteFunc(env, func(name, _ string) bool { return slices.Contains(proxyVariables, name) })
	case sys.env != nil:
		env["PIP_BREAK_SYSTEM_PACKAGES"], env["LANG"] = "1", cmp.Or(env["LANG"], "C.UTF-8")
		if _, err := sb.FS.Stat(env["SHELL"]); err != nil {
			env["SHELL"] = "/bin/sh"
		}
		maps.Copy(env, sys.env)
	default: // packages go to the home folder, as the host's system is read-only
		env["PIP_BREAK_SYSTEM_PACKAGES"], env["NPM_CONFIG_PREFIX"], env["NODE_PATH"] = "1", sb.Home+"/.local", sb.Home+"/.local/lib/node_modules"
	}
	env["WORKSPACE"], env["SANDBOX_ID"], env["SANDBOX_BASE_URL"] = sb.Workspace, sb.ID, serverURL
	if !sb.Level.Emulated {
		env[chromiumFlags] = cmp.Or(env[chromiumFlags], "--no-sandbox")
	}
	if proxyPort != 0 && !sb.Level.Emulated {
		maps.Copy(env, networkEnv(sb, serverURL))
	}
	return env
}
