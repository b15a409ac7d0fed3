// Command go-executor is an example plugin that runs SQL. Each session has a
// SQLite database, which loads CSV files from the workspace's data folder and
// saves results to its reports folder.
package main

import "github.com/sandhost/sandhost/abi/pdk"

var settings struct {
	MaxSessions int   `json:"max_sessions"`
	IdleTimeout int64 `json:"idle_timeout"`
}

func init() {
	pdk.Settings(&settings)
	pdk.Route("execute", execute)
	pdk.Route("import", importCSV)
	pdk.Route("close", closeSession)
	pdk.Route("stream", stream)
	pdk.Subscription("forward", forward)
}

func main() {}
