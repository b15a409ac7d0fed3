// Command vercel serves the Vercel Sandbox API over named sandboxes.
//
// A Vercel sandbox is a named sandbox with this plugin's labels, a session is
// one run of it from a start to the next stop, and a command is a session of
// the ABI that owns one process.
package main

import "github.com/sandhost/sandhost/abi/pdk"

var settings struct {
	Template       string `json:"template"`
	DefaultTimeout int64  `json:"default_timeout"`
	SourceTimeout  int64  `json:"source_timeout"`
	Regions        string `json:"regions"`
	MaxCommands    int    `json:"max_commands"`
}

func init() {
	pdk.Settings(&settings)

	route("create", create)
	route("create_v2", createV2)
	route("fork", fork)
	route("get", get)
	route("list", list)
	route("update", update)
	route("delete", remove)

	route("get_session", getSession)
	route("list_sessions", listSessions)
	route("stop", stop)
	route("extend", extend)
	route("set_policy", setPolicy)

	route("run", run)
	route("get_command", getCommand)
	route("list_commands", listCommands)
	route("logs", logs)
	route("kill", kill)
	route("stdin", writeStdin)
	pdk.Subscription("ended", ended)
	pdk.Subscription("overdue", overdue)
	pdk.Subscription("follow", follow)

	route("mkdir", mkdir)
	route("read", readFile)
	route("write", writeFiles)

	route("snapshot", takeSnapshot)
	route("get_snapshot", getSnapshot)
	route("list_snapshots", listSnapshots)
	route("delete_snapshot", deleteSnapshot)

	refuse("drives", "Sandhost has no drives; use a snapshot, or mounts in a template of sandbox.toml")
	refuse("interactive", "Sandhost has no interactive sessions in this API; use /sandboxes/NAME/v1/shell/ws")
	refuse("snapshot_tree", "Sandhost does not report the ancestry of snapshots; list them instead")
}

func main() {}
