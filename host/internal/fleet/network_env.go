package fleet

import (
	"strings"

	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
)

// defaultHostname is the default sandbox's. Any other has its id.
const defaultHostname = "sandbox"

// networkEnv returns the variables of a sandbox that has a network of its own. They name the proxy even
// where there is a gateway: it puts the reason for a refusal in its reply.
func networkEnv(sb *sandbox.Sandbox, proxyURL string) map[string]string {
	env := map[string]string{}
	hostname := sb.ID
	if sb.ID == sandbox.DefaultID {
		hostname = defaultHostname
	}
	own := []string{"localhost", "127.0.0.1", "::1", "0.0.0.0", hostname}
	if sb.Machine.View().Gateway != nil {
		own = append(own, runtimes.OwnIPv4.String())
	} else {
		// Node takes the proxy only when told to, and Node 22 would then warn on every run.
		// The option that hides only that warning would keep older versions from starting.
		env["NODE_USE_ENV_PROXY"], env["NODE_NO_WARNINGS"] = "1", "1"
	}
	for name, value := range map[string]string{"http_proxy": proxyURL, "https_proxy": proxyURL, "no_proxy": strings.Join(own, ",")} {
		env[name], env[strings.ToUpper(name)] = value, value
	}
	return env
}
