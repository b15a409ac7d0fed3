package pid1

import (
	"syscall"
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
