// Command e2b serves E2B's API over named sandboxes, so that E2B's SDKs work unchanged.
//
// The control API is under /e2b. The two daemons that E2B runs in a sandbox,
// envd and the code interpreter, are sites: their tasks start in the sandbox
// that the request names. Each file registers its own handlers.
package main

import "github.com/sandhost/sandhost/abi/pdk"

const (
	// envdVersion is the version of envd that this plugin stands for. The SDKs choose features by it.
	envdVersion = "0.6.4"
	// defaultUser runs the commands that name no user, in defaultHome.
	defaultUser = "user"
	defaultHome = "/home/user"
)

var settings struct {
	Template      string `json:"template"`
	PublicTraffic bool   `json:"public_traffic"`
}

func init() { pdk.Settings(&settings) }

func main() {}
