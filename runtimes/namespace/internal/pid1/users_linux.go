package pid1

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/filecall"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// ImageSetup is the part of a [Setup] for a sandbox with an image, in which processes can be root.
type ImageSetup struct {
	// ManyIDs says that the namespace has other ids than 0.
	ManyIDs bool
}

// scratch is [runtimes.Scratch].
const scratch = "/run/sandhost"

// shieldLimits keeps root from changing the init's resource limits. Linux allows
// that only if the target's real and saved group are both the caller's.
func (i *ImageSetup) shieldLimits() error {
	if i == nil || !i.ManyIDs {
		return nil
	}
	return syscall.Setresgid(0, 0, 1)
}

// User is who a process, or a [FileRequest], is in a sandbox with many ids.
type User struct {
	UID, GID int
	Groups   []int `json:",omitempty"`
}

func (u *User) credential() *syscall.Credential {
	if u == nil {
		return nil
	}
	c := &syscall.Credential{Uid: uint32(u.UID), Gid: uint32(u.GID)}
	for _, group := range u.Groups {
		c.Groups = append(c.Groups, uint32(group))
	}
	return c
}

// FileWorkers counts the sockets for file requests that end the reply to a [Setup] with an image.
// A thread serves each. All start at once, since later the sandbox may have used up its processes.
const FileWorkers = 2

// FileRequest asks for a call on the sandbox's files, and comes with the call's open files.
type FileRequest struct {
	filecall.Call
	// As is nil for root.
	As *User `json:",omitempty"`
}

// AnsweredTwice reports whether a second, empty reply says that the init has closed its own
// copy of the file. A program cannot be run while any process has it open for writing.
func (r *FileRequest) AnsweredTwice() bool {
	return r.Op == filecall.Open && r.Flags&unix.O_ACCMODE != unix.O_RDONLY
}

// FileReply answers a [FileRequest]. It comes with the file that was opened, if any.
type FileReply struct {
	filecall.Result
	Failure *wire.Failure `json:",omitempty"`
}

// startFileWorkers returns the server's ends of their sockets. No process of the sandbox may run yet.
func startFileWorkers() (conns []int, err error) {
	ready := make(chan error)
	for range FileWorkers {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		conns = append(conns, pair[0])
		go func() {
			runtime.LockOSThread()
			// With /proc as a working directory of its own, no later change of the sandbox's files can mislead the thread.
			err := unix.Unshare(unix.CLONE_FS)
			if err == nil {
				err = unix.Chdir("/proc")
			}
			if ready <- err; err == nil {
				serveFiles(wire.Conn(pair[1]))
			}
		}()
	}
	for range FileWorkers {
		err = errors.Join(err, <-ready)
	}
	return conns, err
}

// serveFiles answers requests until the server has gone.
func serveFiles(conn wire.Conn) {
	defer wire.Close(int(conn))
	var thread actor
	for {
		var request FileRequest
		files, err := conn.Receive(&request)
		if err != nil && !errors.Is(err, unix.EMFILE) {
			return
		}
		who, caps := User{}, uint64(rootCapabilities)
		if request.Op == filecall.ListHeld {
			caps |= 1 << unix.CAP_SYS_PTRACE
		} else if request.As != nil && request.As.UID != 0 {
			who, caps = *request.As, 0
		} else if request.As != nil {
			who = *request.As
		}
		if err == nil {
			err = thread.become(who, caps)
		}
		var reply FileReply
		var opened []int
		if err == nil {
			if reply.Result, err = request.Do(".", files); err == nil && request.Op == filecall.Open {
				opened = []int{reply.File}
			}
		}
		reply.Failure = wire.NewFailure(err)
		wire.Close(files...)
		err = conn.Send(reply, opened...)
		wire.Close(opened...)
		if err == nil && request.AnsweredTwice() {
			err = conn.Send(FileReply{})
		}
		if err != nil {
			return
		}
	}
}

// actor is a thread that has kept its capabilities, and uses files as one user after another.
type actor struct {
	who  User
	caps uint64
	// known says that who and caps are in force.
	known bool
	// oneID says that the namespace has no user but root.
	oneID bool
}

// become gives the calling thread a user's rights to files, with only these capabilities in effect.
func (a *actor) become(who User, caps uint64) error {
	if a.oneID {
		who = User{}
	}
	same := a.who.UID == who.UID && a.who.GID == who.GID && slices.Equal(a.who.Groups, who.Groups)
	if same && a.known && a.caps == caps {
		return nil
	}
	a.known = false
	if !same {
		a.who.UID = -1 // until all of it has been changed
		if err := errors.Join(enableCapabilities(1<<unix.CAP_SETUID|1<<unix.CAP_SETGID), unix.Setgroups(who.Groups)); err != nil {
			return fmt.Errorf("becoming user %d: %w", who.UID, err)
		}
		// These report no failure, but return the id that was in force.
		_, _ = unix.Setfsgid(who.GID), unix.Setfsuid(who.UID)
		gid, _ := unix.SetfsgidRetGid(-1)
		uid, _ := unix.SetfsuidRetUid(-1)
		if hideMemory(); uid != who.UID || gid != who.GID {
			return fmt.Errorf("becoming user %d: %w", who.UID, unix.EPERM)
		}
	}
	if err := enableCapabilities(caps); err != nil {
		return err
	}
	a.who, a.caps, a.known = who, caps, true
	return nil
}

// hideMemory undoes what a change of ids has done, which is to let fs.suid_dumpable decide who may inspect the init.
func hideMemory() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) } // cannot fail
