package abi

import "encoding/json"

// EventType says what an [Event] is for.
type EventType string

// The events that a plugin receives. It must ignore any other.
const (
	// EventInit is the first event of each instance. Its payload is the
	// plugin's settings as a JSON object. No operation is allowed during it.
	EventInit EventType = "init"
	// EventTask starts a task, which lasts until the guest calls [TaskDone].
	// Its payload is the task's input.
	EventTask EventType = "task"
	// EventResult completes a pending operation. Its payload is a [Result]
	// frame.
	EventResult EventType = "result"
)

// Event is the head of a frame that the host sends to an instance. Events
// arrive one at a time, and never during a call.
type Event struct {
	Type EventType `json:"type"`
	// Task is the task that starts, or that the result belongs to.
	Task uint64 `json:"task,omitempty"`
	// Pending is the number of the operation that a result completes.
	Pending uint64 `json:"pending,omitempty"`
	// Handler names the code that is to run the task.
	Handler string `json:"handler,omitempty"`
	// Principal is for whom the task works. It passes on to the task's calls, subscriptions and WebSocket messages.
	Principal *Principal `json:"principal,omitempty"`
	// Request is set where the task must reply: to a client, or to a plugin.
	Request *Request `json:"request,omitempty"`
	// State is what the subscription or WebSocket was given to remember.
	State json.RawMessage `json:"state,omitempty"`
	// Fired says why a subscription's task starts.
	Fired *Fired `json:"fired,omitempty"`
	// Stream is the WebSocket on which the payload arrived.
	Stream Handle `json:"stream,omitempty"`
	// Frozen is how long the task's sandbox has been frozen in all, as for a fork.
	// The host's timeouts leave that time out, and so should a plugin's deadlines.
	Frozen int64 `json:"frozen,omitempty"`
}

// Request describes the caller of a task. The task's input is one JSON object
// that holds the body and the path and query parameters. The host has checked
// it against the route's schema, dropped nulls and filled in defaults.
type Request struct {
	// Headers holds those that the route's manifest entry asks for, in lower case.
	Headers map[string]string `json:"headers,omitempty"`
	// BaseURL is the address under which the client reached this sandbox.
	BaseURL string `json:"base_url,omitempty"`
	// Caller is the calling plugin, where it is not a client.
	Caller string `json:"caller,omitempty"`
	// Stream says that the caller asks for server-sent events: a client by its
	// Accept header, or a plugin with [CallArgs.Stream].
	Stream bool `json:"stream,omitempty"`
	// User is the name in a Basic Authorization header that has no password. It proves nothing.
	User string `json:"user,omitempty"`
	// Notes holds each [Verdict.Note] that filters have given the request.
	Notes []string `json:"notes,omitempty"`
}

// Role is a class of callers.
type Role string

// The choices of [Principal.Role].
const (
	RoleOperator Role = "operator" // the server's own credential, or the server itself
	RoleTeam     Role = "team"     // a team's key or JWT
	RoleSandbox  Role = "sandbox"  // a sandbox's token, or a process inside it
)

// Principal is a caller whom the host has authenticated.
type Principal struct {
	Role Role `json:"role"`
	// Subject is as in the audit log, such as "token" or "jwt:alice".
	Subject string `json:"subject,omitempty"`
	// Team is the caller's, or that of its sandbox.
	Team string `json:"team,omitempty"`
	// Sandbox is the id of the one to which the caller is confined.
	Sandbox string `json:"sandbox,omitempty"`
}
