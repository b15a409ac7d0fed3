package abi

import "encoding/json"

// FilterSetup is the reply of a filter's "setup" handler, which runs once when the module
// is loaded, with no sandbox and no operations. Any other status than 200 fails the load.
type FilterSetup struct {
	// Hear spares the filter the requests that it has no use for. They pass at no cost.
	Hear Hear `json:"hear,omitempty"`
	// Match narrows that to requests with a text that one of these RE2 expressions matches.
	Match []string `json:"match,omitempty"`
	// Mask lists strings that the host hides in the output of every sandbox that has the filter.
	Mask []string `json:"mask,omitempty"`
}

// Hear says which requests a filter is asked about.
type Hear string

// The choices of [FilterSetup.Hear].
const (
	HearAll  Hear = ""     // every request
	HearText Hear = "text" // those with text to be run
	HearNone Hear = "none" // none, for a filter that only masks
)

// Via says how a request has come in.
type Via string

// The ways in.
const (
	ViaRoute   Via = "route"   // an HTTP request, also one that opens a stream or a WebSocket
	ViaTool    Via = "tool"    // an MCP tool
	ViaCall    Via = "call"    // another plugin's plugin.call
	ViaMessage Via = "message" // a WebSocket message
	ViaStdin   Via = "stdin"   // lines that a client has typed or sent to a process
)

// FilterRequest is the input of a filter's "before" handler, which replies with a [Verdict].
type FilterRequest struct {
	Via Via `json:"via"`
	// Sandbox is the id of the sandbox that the request is about.
	Sandbox string `json:"sandbox"`
	// Plugin and Handler are to serve it. Both are empty if the host or a configured MCP server is.
	Plugin  string `json:"plugin,omitempty"`
	Handler string `json:"handler,omitempty"`
	// Name is the route, such as "POST /v1/bash/exec", or the tool.
	Name string `json:"name,omitempty"`
	// Input is what the handler would get. It is absent for stdin, and for a message that is not JSON.
	Input json.RawMessage `json:"input,omitempty"`
	// Texts holds the parts of the request that are to be run.
	Texts []RunText `json:"texts,omitempty"`
	// Seen says that the filter has passed these very texts on their way to the calling plugin, and so should not rewrite them again.
	Seen bool `json:"seen,omitempty"`
}

// RunText is text to be run.
type RunText struct {
	// Field is its path in the input, such as "process.args.2". Stdin has none, nor has a command line that the host has joined.
	Field string `json:"field,omitempty"`
	Text  string `json:"text"`
}

// FilterResult is the input of a filter's "after" handler, which replies with a [Verdict].
// It runs before a whole reply is sent, but after a stream or a file, which it therefore cannot refuse.
type FilterResult struct {
	// Request is as the filter passed it on.
	Request FilterRequest `json:"request"`
	Status  int           `json:"status"`
	// Took is the time since the handler started.
	Took int64 `json:"took"`
	// Body is a whole reply with its masks applied, in a log that the task owns.
	Body *Log `json:"body,omitempty"`
}

// Action is what a filter decides.
type Action string

// The choices of [Verdict.Action].
const (
	ActionPass   Action = "pass"   // let it go on
	ActionRefuse Action = "refuse" // answer 403
	ActionHold   Action = "hold"   // let it go on once an operator approves; only before the handler
)

// Verdict is a filter's reply, without an envelope. Any other reply, or none, refuses the request.
type Verdict struct {
	Action Action `json:"action"`
	// Reason tells the client why it is refused, or the operator why it is held.
	Reason string `json:"reason,omitempty"`
	// Timeout refuses a held request that nobody has decided on by then; the default is 10 minutes.
	Timeout int64 `json:"timeout,omitempty"`
	// Input replaces the request's, and is checked against the handler's schema again.
	Input json.RawMessage `json:"input,omitempty"`
	// Rewrite replaces texts, each by its [RunText.Field].
	Rewrite map[string]string `json:"rewrite,omitempty"`
	// Note is a line of up to 1 KiB for later filters, the handler, the audit log and the client.
	Note string `json:"note,omitempty"`
	// Mask lists strings to hide in the sandbox's output from now until it stops.
	Mask []string `json:"mask,omitempty"`
}
