package abi

// Operations that tell the console what a plugin is doing. They are optional, need no grant, and change
// nothing else: an activity keeps no sandbox awake. A process that has a label and is not resident is
// an activity already. These are for the work that a resident process is given, such as a cell.
const (
	// ActivityBegin shows a piece of work as running, and adds it to the sandbox's timeline.
	// If the returned handle closes before [ActivityEnd], the work is shown as lost.
	ActivityBegin Op[NewActivity, HandleArgs] = "activity.begin"
	// ActivityWrite adds the payload to the output of an activity, after what its logs hold. The host keeps the end of it.
	ActivityWrite Op[HandleArgs, None] = "activity.write"
	// ActivityEnd records how the work ended, and closes its handle. The payload is as for [ActivityWrite].
	ActivityEnd Op[ActivityResult, None] = "activity.end"
)

// NewActivity describes a piece of work that begins.
type NewActivity struct {
	// Label is the command or code, or else a few words. The host keeps its first 8 KiB.
	Label string `json:"label"`
	// Kind is a word for people, such as "cell"; at most 32 bytes. The default is "command".
	Kind string `json:"kind,omitempty"`
	// Proc is the process that does the work. The console shows the two together, and can kill the process.
	Proc Handle `json:"proc,omitempty"`
	// Interruptible says that SIGINT to the foreground of Proc ends the work and spares the process. The console then offers that.
	Interruptible bool `json:"interruptible,omitempty"`
	// Stdout and Stderr are where the host finds the output as it grows.
	Stdout *ActivityOutput `json:"stdout,omitempty"`
	Stderr *ActivityOutput `json:"stderr,omitempty"`
	Owner  Handle          `json:"owner,omitempty"`
}

// ActivityOutput is the part of a log that is an activity's output.
type ActivityOutput struct {
	Log  Handle `json:"log"`
	From int64  `json:"from,omitempty"`
	// After and Until are markers of at most 1 KiB, which are not shown. The output
	// starts behind the first After from the offset on, and stops at the next Until.
	After string `json:"after,omitempty"`
	Until string `json:"until,omitempty"`
}

// Outcome is how an activity ended.
type Outcome string

// The choices of [ActivityResult.Outcome].
const (
	OutcomeOK      Outcome = "ok"
	OutcomeError   Outcome = "error"
	OutcomeTimeout Outcome = "timeout"
	OutcomeKilled  Outcome = "killed" // or interrupted
)

// ActivityResult ends an activity.
type ActivityResult struct {
	Activity Handle  `json:"activity"`
	Outcome  Outcome `json:"outcome"`
	ExitCode *int    `json:"exit_code,omitempty"`
}
