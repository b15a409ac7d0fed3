package fleet

import (
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// harmlessVariables pass from the server's environment, which may hold anything.
var harmlessVariables = []string{
	"LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "PYENV_ROOT", "PYENV_VERSION", "JAVA_HOME",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "PIP_CERT",
}

var proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"}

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
	return env
}

// confinedEnv returns the environment of a confined sandbox, before its template's and its own.
// The sandbox reaches the server at proxyPort on its loopback or, if that is 0, at serverURL.
func (s *settings) confinedEnv(sb *sandbox.Sandbox, serverURL string, proxyPort int) map[string]string {
	passed := slices.Concat(harmlessVariables, s.Sandbox.PassEnv)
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
	maps.Copy(env, map[string]string{
		"HOME": sb.Home, "USER": sb.User, "LOGNAME": sb.User, "SHELL": "/bin/bash", "WORKSPACE": sb.Workspace, "SANDBOX_ID": sb.ID, "SANDBOX_BASE_URL": serverURL,
	})
	if sb.Level.Emulated { // it has no pip or npm, and its requests pass the gate without a proxy
		maps.DeleteFunc(env, func(name, _ string) bool { return slices.Contains(proxyVariables, name) })
		return env
	}
	// The system is read-only, so packages go to the home folder, where nothing of it can break.
	env["PIP_BREAK_SYSTEM_PACKAGES"], env["NPM_CONFIG_PREFIX"], env["NODE_PATH"] = "1", sb.Home+"/.local", sb.Home+"/.local/lib/node_modules"
	if proxyPort != 0 {
		maps.Copy(env, networkEnv(sb, serverURL))
	}
	return env
}
