// Command shell is the plugin behind /v1/shell. A session is one interactive
// bash on a terminal, which exec, write and WebSockets all type into.
//
// The shell prints marks around each exec and before each prompt. A
// subscription watches for them and holds the session's lock meanwhile, so a
// command outlives the request and the instance that started it. Only a command
// that ends at once is concluded by its own request.
//
// Whenever a mark tells of a change, the shell's directory and exported variables
// are saved, and a shell that replaces a lost one starts from them.
package main

import "github.com/sandhost/sandhost/abi/pdk"

var settings struct {
	MaxSessions int   `json:"max_sessions"`
	IdleTimeout int64 `json:"idle_timeout"`
}

func init() {
	pdk.Settings(&settings)
	pdk.Route("exec", exec)
	pdk.Route("view", view)
	pdk.Route("wait", wait)
	pdk.Route("write", write)
	pdk.Route("kill", kill)
	pdk.Route("create", createSession)
	pdk.Route("update", updateSession)
	pdk.Route("terminal_url", terminalURL)
	pdk.Route("stats", sessionStats)
	pdk.Route("list", listSessions)
	pdk.Route("close_all", closeSessions)
	pdk.Route("close", closeSession)
	pdk.Route("attach", attach)
	pdk.Messages("message", onMessage)
	pdk.Subscription("ping", ping)
	pdk.Subscription("depart", depart)
	pdk.Subscription("rescue", rescue)
	pdk.Subscription("left", left)
	pdk.Subscription("finish", finish)
	pdk.Subscription("follow", follow)
	pdk.Subscription("relay", relay)
}

func main() {}
