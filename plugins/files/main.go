// Command files is the plugin behind /v1/file. It decides what a request means
// and how its result reads; the host walks, searches, edits and moves the bytes.
package main

import "github.com/sandhost/sandhost/abi/pdk"

var settings struct {
	MaxWatchers int   `json:"max_watchers"`
	IdleTimeout int64 `json:"idle_timeout"`
}

func init() {
	pdk.Settings(&settings)
	route("read", read)
	route("write", write)
	route("replace", replace)
	route("search", search)
	route("find", find)
	route("grep", grep)
	route("glob", glob)
	route("list", list)
	route("upload", upload)
	route("put", put)
	route("str_replace_editor", edit)
	route("editor_tool", editorTool)
	route("file_tool", fileTool)
	pdk.Route("download", download)
	pdk.Route("watch_create", createWatcher)
	pdk.Route("watch_list", listWatchers)
	pdk.Route("watch_stop", stopWatcher)
	pdk.Route("watch_poll", poll)
	pdk.Route("watch_wait", waitForFile)
	pdk.Route("watch_events", streamEvents)
	pdk.Subscription("watch_push", pushEvents)
}

func main() {}
