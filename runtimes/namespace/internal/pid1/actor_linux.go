package pid1

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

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
		hideMemory()
		if uid != who.UID || gid != who.GID {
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
