package main

import (
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// The statuses of a command.
const (
	running         = "running"
	completed       = "completed"
	noChangeTimeout = "no_change_timeout"
	hardTimeout     = "hard_timeout"
	terminated      = "terminated"
)

// The locks of a session.
const (
	commandLock = "command" // held from an exec's turn to its command's end
	startLock   = "start"   // held while a shell starts
	killLock    = "kill"    // held while a typed program is being stopped
	sizeLock    = "size"    // held while the terminal's size is changed
)

const (
	// defaultNoChange is in seconds.
	defaultNoChange = 120
	// keptCommands is how many ended commands a session remembers.
	keptCommands = 128
	// maxKeptText bounds the text that is remembered of one command.
	maxKeptText = 4 << 10
)

// state is what a session remembers. Offsets are in the session's stdout log,
// to which all its shells write in turn.
type state struct {
	Shell   abi.Handle `json:"shell,omitempty"`
	Scratch string     `json:"scratch,omitempty"`
	// Dir is where the shell was after its last exec.
	Dir              string `json:"dir,omitempty"`
	User             string `json:"user,omitempty"` // of the request that opened the session; see [saved.User]
	NoChange         int    `json:"no_change,omitempty"`
	PreserveSymlinks bool   `json:"preserve_symlinks,omitempty"`

	// Revision is that of the shell's report which was saved last. It is empty if
	// the next report must be saved in any case.
	Revision string `json:"revision,omitempty"`
	// Doubt is [saved.Doubt] of the value that the shell started from, until a client has been told.
	Doubt string `json:"doubt,omitempty"`

	// Prompt is the earliest offset at which the latest prompt can start, and Mute
	// says that the shell has once shown none.
	Prompt int64 `json:"prompt,omitempty"`
	Mute   bool  `json:"mute,omitempty"`

	// Viewers has the sockets that have sent a size, and Size is the terminal's, once any has.
	Viewers []viewer  `json:"viewers,omitempty"`
	Size    *abi.Size `json:"size,omitempty"`

	// Last is the latest exec. Its Seq is 0 if there was none.
	Last command `json:"last"`
	// Since is the process mark taken before the latest exec or typed line.
	Since string `json:"since,omitempty"`
	// Typed says that there was input after Last ended.
	Typed bool `json:"typed,omitempty"`
	// Entered is the offset at which Enter was last pressed since Last began.
	// The shell is at work until a prompt follows it, and again if it then reads a line.
	Entered int64 `json:"entered,omitempty"`
	// Line is the latest line that was entered at a prompt, if it is known, and
	// LineAt its offset.
	Line   string `json:"line,omitempty"`
	LineAt int64  `json:"line_at,omitempty"`
}

// touched reports whether input may have set the shell to work since Last began.
func (st state) touched() bool { return st.Typed || st.Entered > 0 }

type session = pdk.Session[state]

// command is one exec.
type command struct {
	Seq    int    `json:"seq"`
	Text   string `json:"text"`
	Dir    string `json:"dir,omitempty"`
	Status string `json:"status"`
	Code   *int   `json:"code,omitempty"`
	// Nonce and Activity are kept only while it runs.
	Nonce    string     `json:"nonce,omitempty"`
	Activity abi.Handle `json:"activity,omitempty"`
	// From is where it was typed while it runs, and then where its output starts.
	From int64 `json:"from"`
	To   int64 `json:"to,omitempty"`
	// Left says that no request is waiting for it any more.
	Left bool `json:"left,omitempty"`
	// Deadline is its hard timeout while it runs, in Unix milliseconds; 0 means never.
	Deadline int64 `json:"deadline,omitempty"`
	// Exited says that the shell ended with it.
	Exited bool `json:"exited,omitempty"`
	// StopCause says why the sandbox stopped, if that ended it.
	StopCause string `json:"stop_cause,omitempty"`
}

func (c command) running() bool { return c.Status == running }

func commandKey(seq int) string { return strconv.Itoa(seq % keptCommands) }

// archive keeps an ended command for the console, and for a request that gets
// to read it only after the next has begun.
func archive(t *pdk.Task, s *session, c command) error {
	data, err := pdk.Marshal(&c)
	if err == nil {
		_, _, err = pdk.Exchange(t, abi.StorePut, abi.PutArgs{Owner: s.Handle, Key: commandKey(c.Seq)}, data)
	}
	return err
}

// recall returns the session's command with that number.
func recall(t *pdk.Task, s *session, seq int) (c command, err error) {
	if s.State.Last.Seq == seq {
		return s.State.Last, nil
	}
	_, data, err := pdk.Exchange(t, abi.StoreGet, abi.KeyArgs{Owner: s.Handle, Key: commandKey(seq)}, nil)
	if err == nil {
		err = pdk.Unmarshal(data, &c)
	}
	if err == nil && c.Seq != seq {
		err = pdk.Fail(409, "the command has ended, and %d later ones have displaced its result", keptCommands)
	}
	return c, err
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
