package wire

import "syscall"

// Op is an operation of the init, with its arguments and its result. The value is its code.
type Op[Args, Result any] byte

// Head starts each call, and the arguments follow. A call whose id is 0 gets no reply.
//
// The init's processes, connections, listeners, files and watchers are its objects. The
// server chooses their ids, so it can close one even if it has not waited for the reply.
type Head struct {
	// Object is what the call is about, and New the id for what it makes. Either may be 0.
	Object, New uint64
	// User is nil for the init's own.
	User *User
	// Within is the folder that a file call must stay in, or "".
	Within string
}

// User is who a process or a file call is.
type User struct {
	UID, GID int
	Groups   []int
}

// None is an empty argument or result.
type None struct{}

// The operations on the machine and on any object.
const (
	// Hello returns the init's [Version].
	Hello Op[None, int] = 1
	// Keep closes all objects but these, and resets the accepted connections. A new server sends it before it ends the cut.
	Keep  Op[[]uint64, None] = 2
	Close Op[None, None]     = 3
	// Control carries a request of the driver's, and its answer.
	Control        Op[[]byte, []byte] = 4
	LimitProcesses Op[int, None]      = 5
	HasOrphans     Op[None, bool]     = 6
	// StopProcesses stops the sandbox's processes with SIGSTOP, until the object that it makes is closed.
	StopProcesses Op[None, None] = 7
)

// The operations on processes. Most are the methods of the same name.
const (
	// Start returns the process id.
	Start Op[StartArgs, int] = 20
	// Wait and Flush answer after the output that they have found.
	Wait             Op[None, Exit]           = 21
	Flush            Op[None, None]           = 22
	Resize           Op[Size, None]           = 23
	Busy             Op[None, bool]           = 24
	Signal           Op[syscall.Signal, None] = 25
	SignalForeground Op[syscall.Signal, None] = 26
	SignalTree       Op[TreeSignal, bool]     = 27
	HasChildren      Op[None, bool]           = 28
	Mark             Op[None, string]         = 29
	Catches          Op[syscall.Signal, bool] = 30
	Usage            Op[string, TreeUsage]    = 31
	CheckListener    Op[uint16, None]         = 32
	DialUnix         Op[string, None]         = 33
	// Jobs is newer than the rest, so an init may answer that it does not know it.
	Jobs Op[string, []Job] = 34
)

// StartArgs describes a process.
type StartArgs struct {
	Argv, Env          []string
	Dir                string
	Terminal           *Size
	Stdin, StderrFirst bool
}

// Size is that of a terminal.
type Size struct{ Cols, Rows int }

// Exit says how a process ended.
type Exit struct{ Code, Signal uint8 }

// TreeSignal is a signal for a tree, or for its jobs since a mark.
type TreeSignal struct {
	Signal syscall.Signal
	Since  string
}

// TreeUsage is what a tree has been doing.
type TreeUsage struct {
	Spawned  bool
	CPUNanos int64
}

// Job is something that runs in a tree beside its process.
type Job struct {
	ID            int
	Command, Mark string
	AgeNanos      int64
	Foreground    bool
}

// The operations on the network. An address is "host:port".
const (
	DialTCP   Op[string, Ends] = 40
	ListenTCP Op[string, None] = 41
	Accept    Op[None, Ends]   = 42
)

// Ends are the addresses of a TCP connection.
type Ends struct{ Local, Remote string }

// The operations on paths.
const (
	Open          Op[PathArgs, Stat]      = 60
	Lstat         Op[PathArgs, Stat]      = 61
	StatPath      Op[PathArgs, Stat]      = 62
	Readlink      Op[PathArgs, string]    = 63
	Mkdir         Op[PathArgs, None]      = 64
	MkdirAll      Op[PathArgs, None]      = 65
	Symlink       Op[PathArgs, None]      = 66
	Link          Op[PathArgs, None]      = 67
	Chmod         Op[PathArgs, None]      = 68
	Chtimes       Op[TimesArgs, None]     = 69
	Rename        Op[PathArgs, None]      = 70
	Remove        Op[PathArgs, None]      = 71
	RemoveAll     Op[PathArgs, None]      = 72
	Xattrs        Op[XattrsArgs, []Xattr] = 73
	ReplaceXattrs Op[XattrsArgs, None]    = 74
)

// PathArgs names a file. To is a symlink's target, or a second name.
type PathArgs struct {
	Path, To string
	Flags    int
	// Mode is an [io/fs.FileMode].
	Mode uint32
}

// TimesArgs leaves a time that is nil as it was.
type TimesArgs struct {
	Path               string
	Accessed, Modified *Time
}

// Time counts from 1970.
type Time struct{ Seconds, Nanos int64 }

// XattrsArgs is about the extended attributes whose names have a prefix.
type XattrsArgs struct {
	Path, Prefix string
	Values       []Xattr
}

// Xattr is an extended attribute.
type Xattr struct{ Name, Value string }

// Stat describes a file.
type Stat struct {
	// Mode is an [io/fs.FileMode], and RawMode the same as the kernel has it.
	Mode, RawMode, UID, GID     uint32
	Device, Inode, Links        uint64
	Size, Blocks                int64
	Accessed, Modified, Changed Time
}

// The operations on open files.
const (
	// Read returns less than was asked for only at the end of the file, if it has an offset.
	Read  Op[ReadArgs, []byte]   = 80
	Write Op[WriteArgs, Written] = 81
	Seek  Op[SeekArgs, int64]    = 82
	// ReadDir returns up to so many entries, and none at the end.
	ReadDir   Op[int, []Entry]  = 83
	StatFile  Op[None, Stat]    = 84
	ChmodFile Op[uint32, None]  = 85
	Chown     Op[User, None]    = 86
	Truncate  Op[int64, None]   = 87
	Writers   Op[None, Writing] = 88
	// CurrentPath returns where the file is now.
	CurrentPath Op[None, string] = 89
	// CopyXattrs gives the file the extended attributes of another object.
	CopyXattrs Op[uint64, None] = 90
)

const (
	// MaxBlock bounds one Read or Write.
	MaxBlock = 512 << 10
	// MaxEntries bounds one ReadDir.
	MaxEntries = 1024
	// AtPosition is the offset that stands for the file's own position.
	AtPosition = -1
)

// ReadArgs asks for bytes of a file.
type ReadArgs struct {
	Offset int64
	Size   int
}

// WriteArgs holds bytes for a file.
type WriteArgs struct {
	Offset int64
	Data   []byte
}

// Written is the result of a write, which can fail after some bytes.
type Written struct {
	Count   int
	Failure *Failure
}

// SeekArgs are those of [io.Seeker].
type SeekArgs struct {
	Offset int64
	Whence int
}

// Entry is a file in a folder.
type Entry struct {
	Name string
	Stat Stat
}

// Writing says whether a process has a file open for writing, and whether one does without O_APPEND.
type Writing struct{ Any, Positioned bool }

// The operations on watchers.
const (
	Notify  Op[None, None]   = 100
	Watch   Op[string, None] = 101
	Unwatch Op[string, None] = 102
	// NextHints waits for at least one hint.
	NextHints Op[None, []Hint] = 103
)

// Hint says that a path may have changed. Without a path, anything may have.
type Hint struct {
	Path  string
	Wrote bool
}
