// Command repl is an example plugin that keeps a sqlite3 running for each session.
package main

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
	"github.com/sandhost/sandhost/abi/pdk/repl"
)

var sqlite = repl.REPL{
	// The database is in the session's folder, so its tables outlast an interrupt, at which sqlite3 exits.
	Spawn: abi.SpawnArgs{Runtime: "sqlite3", Args: []string{"-batch", "-init", "/dev/null", "{dir}/main.db"}},
	// The middle lines undo what the code may have set that would hide or repeat the marker.
	Run: ".read '{file}'\n.echo off\n.output\n.print {marker}",
}

func init() {
	pdk.Settings(&sqlite.Limits)
	pdk.Route("execute", sqlite.Execute)
	pdk.Route("interrupt", repl.Interrupt)
	pdk.Route("close", repl.Close)
}

func main() {}
