// Command bash is the plugin behind /v1/bash. Each command is a new process on
// pipes, owned by a session, and its id is that process's handle.
package main

import "github.com/sandhost/sandhost/abi/pdk"

var settings struct {
	MaxSessions int   `json:"max_sessions"`
	IdleTimeout int64 `json:"idle_timeout"`
}

func init() {
	pdk.Settings(&settings)
	pdk.Route("exec", exec)
	pdk.Route("output", output)
	pdk.Route("write", write)
	pdk.Route("kill", kill)
	pdk.Route("attach", attach)
	pdk.Messages("message", message)
	pdk.Subscription("exited", exited)
	pdk.Route("list", listSessions)
	pdk.Route("create", createSession)
	pdk.Route("close", closeSession)
}

func main() {}
