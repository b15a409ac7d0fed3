// Command nodejs is the plugin behind /v1/nodejs, and the javascript language
// of /v1/code. A stateless run is a new Node process, and a session is one that
// stays. The JavaScript half of both is in the driver folder.
package main

import "github.com/sandhost/sandhost/abi/pdk"

var settings struct {
	MaxSessions int   `json:"max_sessions"`
	IdleTimeout int64 `json:"idle_timeout"`
	MaxTimeout  int64 `json:"max_timeout"`
	MaxOutput   int   `json:"max_output"`
}

func init() {
	pdk.Settings(&settings)
	pdk.Route("execute", execute)
	pdk.Route("code", executeCode)
	pdk.Route("info", info)
	pdk.Route("create", createSession)
	pdk.Route("list", listSessions)
	pdk.Route("get", getSession)
	pdk.Route("update", updateSession)
	pdk.Route("interrupt", interruptSession)
	pdk.Route("delete", deleteSession)
}

func main() {}
