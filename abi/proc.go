package abi

// Operations on processes and on the sockets that they listen on.
const (
	// ProcSpawn starts a runtime. The payload is the start of its stdin.
	ProcSpawn Op[SpawnArgs, Proc] = "proc.spawn"
	// ProcStatus describes a process.
	ProcStatus Op[HandleArgs, Proc] = "proc.status"
	// ProcList lists the processes of an owner, oldest first. A session keeps
	// its 64 latest, up to 512 that ended in the last 10 minutes, and any whose
	// tree still runs.
	ProcList Op[HandleArgs, Procs] = "proc.list"
	// ProcWrite writes the payload to stdin, in the order of the calls. If the
	// process takes nothing for too long it fails with [CodeTimeout], as do the
	// writes behind it. At most 1,024 writes or 64 MiB may wait.
	ProcWrite Op[WriteArgs, Written] = "proc.write"
	// ProcResize changes the size of a process's terminal.
	ProcResize Op[ResizeArgs, None] = "proc.resize"
	// ProcSignal signals a process, its foreground job or its tree.
	ProcSignal Op[SignalArgs, None] = "proc.signal"
	// ProcMark returns a mark of this moment for [SignalArgs.Since].
	ProcMark Op[HandleArgs, Mark] = "proc.mark"

	// SockDial connects to a Unix socket or a TCP port on which a process's tree
	// listens, and waits for it to appear. The process owns the returned handle.
	SockDial Op[DialArgs, HandleArgs] = "sock.dial"
	// SockSend sends the payload as one message.
	SockSend Op[SockSendArgs, None] = "sock.send"
	// SockRecv takes messages that have arrived, perhaps none. It fails with
	// [CodeClosed] once the peer has gone and all are taken.
	SockRecv Op[HandleArgs, Messages] = "sock.recv"
)

// Output says which logs a process writes to.
type Output string

// The choices of [SpawnArgs.Output]. All but the first need a session as owner.
const (
	OutputOwn     Output = ""        // two logs of its own
	OutputSession Output = "session" // its session's
	OutputBoth    Output = "both"    // its own, and a copy in its session's
)

// Size is that of a terminal, in characters; at most 1,000 each way.
type Size struct {
	Cols int `json:"cols"`
	Rows int `json:"rows"`
}

// SpawnArgs describes a process to start.
type SpawnArgs struct {
	// Family and Runtime choose the program, as in [RuntimeArgs].
	Family  string `json:"family,omitempty"`
	Runtime string `json:"runtime,omitempty"`
	// Compile runs the runtime's compile step instead of its command.
	Compile bool `json:"compile,omitempty"`
	// Vars fills the "{name}" placeholders of the runtime's command.
	Vars map[string]string `json:"vars,omitempty"`
	// Args follows the runtime's command.
	Args []string `json:"args,omitempty"`
	// Dir is relative to the workspace, which is the default.
	Dir string `json:"dir,omitempty"`
	// Env adds to the sandbox's environment.
	Env map[string]string `json:"env,omitempty"`
	// User is as in [UserArgs], and defaults to the task's. HOME, USER and LOGNAME follow it.
	User string `json:"user,omitempty"`
	// OpenStdin keeps stdin open after the payload, for [ProcWrite].
	OpenStdin bool `json:"open_stdin,omitempty"`
	// Terminal runs the process on a PTY. All its output is then stdout.
	Terminal *Size  `json:"terminal,omitempty"`
	Output   Output `json:"output,omitempty"`
	// Lossless makes a full stdout log of its own stall the process instead
	// of dropping bytes, until [LogTrim] makes room.
	Lossless bool `json:"lossless,omitempty"`
	// Window is Lossless for both logs of its own, which then hold this many
	// bytes each, in memory; at most 4 MiB. The client of an [Attach] trims them.
	Window int64 `json:"window,omitempty"`
	// Resident marks an interpreter that waits for work; see [NewSession.Limit].
	Resident bool `json:"resident,omitempty"`
	// BusyFile is a path in a scratch folder. While a file exists there, a resident
	// process counts as working, as it does while it has a child: its sandbox does
	// not stop for idleness, and its session is not evicted. The process itself
	// creates and removes the file, as its threads or timers come and go.
	BusyFile string `json:"busy_file,omitempty"`
	// Timeout stops the process's tree, as [SignalArgs.Stop] does; 0 means never.
	Timeout int64 `json:"timeout,omitempty"`
	// Label says what runs, for lists. The host keeps its first 32 KiB. A process
	// that has one and is not resident is on the sandbox's timeline, with its output.
	Label string `json:"label,omitempty"`
	// Kind is as [NewActivity.Kind], for such a process.
	Kind  string `json:"kind,omitempty"`
	Owner Handle `json:"owner,omitempty"`
}

// Proc describes a process.
type Proc struct {
	Handle  Handle `json:"handle"`
	Running bool   `json:"running,omitempty"`
	// PID is its id as the sandbox's processes see it, or 0 in a sandbox that has no real processes.
	PID int `json:"pid,omitempty"`
	// ExitCode is as a shell reports it: 128 plus the number of a fatal signal.
	ExitCode int    `json:"exit_code,omitempty"`
	Signal   string `json:"signal,omitempty"`
	// TimedOut says that its timeout stopped it, and Killed that a
	// [ProcSignal] or [HandleClose] did.
	TimedOut bool `json:"timed_out,omitempty"`
	Killed   bool `json:"killed,omitempty"`
	// Limit says, in a sentence, which limit of the sandbox ended it or a child.
	// The sentence is in its stderr too.
	Limit string `json:"limit,omitempty"`
	// StopCause is set if it ran when its sandbox began to stop, whatever its exit
	// code. It is a clause for people, such as "the server is shutting down".
	StopCause string `json:"stop_cause,omitempty"`
	Stdout    Log    `json:"stdout"`
	Stderr    Log    `json:"stderr"`
	// Label and Busy are set by [ProcStatus] and [ProcList] alone. Busy says
	// that a job other than the process is in its terminal's foreground.
	Label string `json:"label,omitempty"`
	Busy  bool   `json:"busy,omitempty"`
}

// Procs is a list of processes.
type Procs struct {
	Procs []Proc `json:"procs"`
}

// WriteArgs heads a write to stdin.
type WriteArgs struct {
	Proc Handle `json:"proc"`
	// Offset is where in stdin the payload starts. Bytes that were written
	// already are skipped, and a gap fails with [CodeConflict].
	Offset *int64 `json:"offset,omitempty"`
	// Body writes, instead of the payload, the field that the route's "base64"
	// key names, which the host has decoded. It works once.
	Body bool `json:"body,omitempty"`
	// Close ends stdin after the payload.
	Close bool `json:"close,omitempty"`
	// Timeout is how long the process may take nothing; the default is 30 seconds.
	Timeout int64 `json:"timeout,omitempty"`
	// Echo is for a process on a terminal.
	Echo *Echo `json:"echo,omitempty"`
}

// Echo keeps a line that a plugin types out of a terminal's output. Wherever the terminal or a
// line editor echoes Line, however it wraps it, the log gets Show instead. That lasts until
// the process prints Until, or for 10 seconds. Line and Until have 1 to 4,096 bytes, and Show up to 64 KiB.
type Echo struct {
	Line  string `json:"line"`
	Show  string `json:"show,omitempty"`
	Until string `json:"until"`
}

// Written counts all the bytes that a process's stdin has taken.
type Written struct {
	Offset int64 `json:"offset"`
}

// ResizeArgs gives a terminal's new size.
type ResizeArgs struct {
	Proc Handle `json:"proc"`
	Size Size   `json:"size"`
}

// Target says who receives a signal.
type Target string

// The choices of [SignalArgs.Target].
const (
	TargetTree       Target = ""           // the process and all that descend from it
	TargetProcess    Target = "process"    // the process alone
	TargetForeground Target = "foreground" // its terminal's foreground job, or else its process group
)

// SignalArgs describes a signal.
type SignalArgs struct {
	Proc Handle `json:"proc"`
	// Signal is a name such as "SIGTERM".
	Signal string `json:"signal"`
	Target Target `json:"target,omitempty"`
	// Since narrows the tree to the jobs that the process started after a mark.
	Since string `json:"since,omitempty"`
	// Stop follows up with SIGKILL after the server's kill grace, and
	// completes when the tree, or those jobs, are gone.
	Stop bool `json:"stop,omitempty"`
}

// Mark is a moment in the life of a process tree.
type Mark struct {
	Mark string `json:"mark"`
}

// Protocol is the framing of a socket.
type Protocol string

// The choices of [DialArgs.Protocol].
const (
	ProtocolRaw       Protocol = ""           // bytes, in whatever pieces they arrive
	ProtocolLines     Protocol = "lines"      // one received message a line, without its newline
	ProtocolZMQDealer Protocol = "zmq-dealer" // a ZeroMQ DEALER
	ProtocolZMQSub    Protocol = "zmq-sub"    // a ZeroMQ SUB, subscribed to everything
)

// DialArgs names a socket.
type DialArgs struct {
	Proc Handle `json:"proc"`
	Path string `json:"path,omitempty"`
	// Port, in place of Path, is a TCP port on the sandbox's 127.0.0.1. If another
	// process listens there, the operation fails with [CodeDenied].
	Port     int      `json:"port,omitempty"`
	Protocol Protocol `json:"protocol,omitempty"`
	// Timeout defaults to 30 seconds.
	Timeout int64 `json:"timeout,omitempty"`
}

// SockSendArgs heads a message.
type SockSendArgs struct {
	Sock Handle `json:"sock"`
	// Frames holds the lengths into which the payload is cut, for ZeroMQ.
	Frames []int `json:"frames,omitempty"`
}

// InlineFrame is the size of the largest [Frame] that arrives in the payload.
const InlineFrame = 16 << 10

// Frame is one part of a received message. Its bytes are the next Size of the
// payload, or, where Log is set, the whole of that log, which the task owns.
type Frame struct {
	Size int    `json:"size"`
	Log  Handle `json:"log,omitempty"`
	// Dropped says that its bytes were discarded, as the message passed 32 MiB.
	Dropped bool `json:"dropped,omitempty"`
}

// Messages is a list of received messages, each a list of frames.
type Messages struct {
	Messages [][]Frame `json:"messages"`
}
