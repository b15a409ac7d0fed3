// Command jupyter is the plugin behind /v1/jupyter, and behind each language of
// /v1/code that a kernel serves. A session owns one kernel, which the plugin
// drives over the Jupyter wire protocol.
package main

import "github.com/sandhost/sandhost/abi/pdk"

var settings struct {
	MaxSessions    int   `json:"max_sessions"`
	IdleTimeout    int64 `json:"idle_timeout"`
	Spare          bool  `json:"spare"`
	InterruptGrace int64 `json:"interrupt_grace"`
	MaxTimeout     int64 `json:"max_timeout"`
	MaxOutput      int   `json:"max_output"`
}

func init() {
	pdk.Settings(&settings)
	pdk.Route("execute", execute)
	pdk.Route("code", runCode)
	pdk.Route("info", info)
	pdk.Route("list", listSessions)
	pdk.Route("create", createSession)
	pdk.Route("close", closeSession)
	pdk.Route("close_all", closeAllSessions)
	pdk.Route("interrupt", interruptSession)
	pdk.Subscription("refill", refill)
	pdk.Subscription("trim", trim)
	pdk.Subscription("rescue", rescue)
	pdk.Subscription("resume", resume)
}

func main() {}
