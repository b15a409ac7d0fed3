package abi

import "encoding/json"

// Operations on tasks, handles and time.
const (
	// TaskDone ends the task and closes what it owns.
	TaskDone Op[None, None] = "task.done"
	// TaskDetach keeps the task's waits going when its client disconnects.
	// Without it they fail with [CodeCancelled].
	TaskDetach Op[None, None] = "task.detach"
	// TaskLog writes a line to the server's log under the plugin's name.
	TaskLog Op[LogLine, None] = "task.log"
	// HandleClose closes a handle and all that it owns. It kills processes,
	// frees locks and cancels subscriptions, and completes when they are gone.
	HandleClose Op[HandleArgs, None] = "handle.close"
	// HandleMove gives a handle another owner. Sessions cannot move.
	HandleMove Op[MoveArgs, None] = "handle.move"
	// Wait completes when the first of its conditions holds, or on a timeout.
	Wait Op[WaitArgs, Fired] = "wait"
	// Subscribe is a [Wait] that belongs to no instance. It fires once, by
	// starting a task on whichever instance is current then.
	Subscribe Op[SubscribeArgs, HandleArgs] = "subscribe"
)

// HandleArgs names one handle.
type HandleArgs struct {
	Handle Handle `json:"handle"`
}

// MoveArgs names a handle and its new owner.
type MoveArgs struct {
	Handle Handle `json:"handle"`
	Owner  Handle `json:"owner,omitempty"`
}

// LogLine is a line for the server's log.
type LogLine struct {
	// Level is "debug", "info", "warn" or "error".
	Level   string `json:"level,omitempty"`
	Message string `json:"message"`
}

// When is the kind of a [Condition].
type When string

// What a task can wait for. Every condition also holds once its handle closes.
const (
	WhenExit    When = "exit"    // the process has ended and its output is in its logs
	WhenIdle    When = "idle"    // the process is its terminal's foreground job, or has ended
	WhenOutput  When = "output"  // the log reaches past Offset, in whole units of As
	WhenMatch   When = "match"   // the log has Text at or after Offset
	WhenQuiet   When = "quiet"   // the log has not grown for Millis since the wait began
	WhenMessage When = "message" // the socket has a message with Text in a frame that is inline, or all that one sock.recv takes, or has lost its peer; without Text, any message
	WhenChanged When = "changed" // the session's version is no longer Version
	WhenEnded   When = "ended"   // nothing more will be written to the log
	WhenClosed  When = "closed"  // nothing but the handle's closing
)

// Condition is something to wait for.
type Condition struct {
	When    When     `json:"when"`
	Handle  Handle   `json:"handle"`
	Offset  int64    `json:"offset,omitempty"`
	As      Encoding `json:"as,omitempty"`
	Text    string   `json:"text,omitempty"`
	Millis  int64    `json:"millis,omitempty"`
	Version int64    `json:"version,omitempty"`
}

// WaitArgs lists up to 16 conditions. With none, the wait is a timer.
type WaitArgs struct {
	For []Condition `json:"for,omitempty"`
	// Timeout ends the wait; 0 means never.
	Timeout int64 `json:"timeout,omitempty"`
}

// TimedOut is the [Fired.Index] of a wait whose time passed.
const TimedOut = -1

// Fired says how a wait ended.
type Fired struct {
	// Index is that of the first condition that holds, or [TimedOut].
	Index int `json:"index"`
	// Closed says that the condition holds because its handle was closed.
	Closed bool `json:"closed,omitempty"`
	// Offset is where a match starts.
	Offset int64 `json:"offset,omitempty"`
	// Proc is the status of a process that has exited.
	Proc *Proc `json:"proc,omitempty"`
	// Lock is the one that a rescue has been given; see [LockArgs].
	Lock Handle `json:"lock,omitempty"`
}

// SubscribeArgs describes work that starts later.
type SubscribeArgs struct {
	For     []Condition `json:"for,omitempty"`
	Timeout int64       `json:"timeout,omitempty"`
	Handler string      `json:"handler"`
	// State is handed to the handler; at most 64 KiB.
	State json.RawMessage `json:"state,omitempty"`
	// Owner cancels the subscription by closing; the default is [Sandbox].
	Owner Handle `json:"owner,omitempty"`
	// Carry moves handles from this task to the subscription, and on to the
	// task that it starts. That is how a lock outlives a request.
	Carry []Handle `json:"carry,omitempty"`
	// Work says that the subscription waits for work that the host cannot see, such
	// as that of a [SpawnArgs.Resident] process. Until it is cancelled or its task
	// ends, the sandbox is not idle, and a session that owns it is not evicted.
	Work bool `json:"work,omitempty"`
}
