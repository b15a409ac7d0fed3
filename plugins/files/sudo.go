package main

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// rootIDs is refused only by a sandbox without an image. A name would also depend on /etc/passwd.
const rootIDs = "0:0"

// elevate makes the task root, if the request asks for sudo. A sandbox
// without an image has no root, and its one user then tries all the same.
func elevate(t *pdk.Task, sudo bool) error {
	if !sudo {
		return nil
	}
	_, err := pdk.Do(t, abi.TaskUser, abi.UserArgs{User: rootIDs})
	if abi.CodeOf(err) == abi.CodeInvalid {
		return nil
	}
	return err
}

// sudoRequest is a request that has the field sudo.
type sudoRequest interface{ hasSudo() bool }

func (in readInput) hasSudo() bool     { return in.Sudo }
func (in writeInput) hasSudo() bool    { return in.Sudo }
func (in replaceInput) hasSudo() bool  { return in.Sudo }
func (in searchInput) hasSudo() bool   { return in.Sudo }
func (in fileToolInput) hasSudo() bool { return in.Sudo }

// suggestSudo adds a hint to a request that was denied, if it could be sent again as root.
func suggestSudo(t *pdk.Task, in request, f *failure) {
	r, ok := in.(sudoRequest)
	if !ok || r.hasSudo() || f.ErrnoName == nil || errnoTypes[*f.ErrnoName] != "permission_denied" {
		return
	}
	own, err := pdk.Do(t, abi.TaskUser, abi.UserArgs{})
	if err != nil || own.UID == 0 {
		return
	}
	if _, err := pdk.Do(t, abi.TaskUser, abi.UserArgs{User: rootIDs}); err == nil {
		t.AddHint("The request acted as the user " + own.Name + `. Send "sudo": true to act as root.`)
	}
}
