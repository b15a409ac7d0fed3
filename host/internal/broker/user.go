package broker

import (
	"errors"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
)

// maxUser bounds the text that names a user and a group.
const maxUser = 256

// taskUser is the user that a task has chosen in one sandbox.
type taskUser struct {
	sandbox *sandbox.Sandbox
	name    string
	files   workspace.FS
}

// FindUser looks up a user of the call's sandbox, which may take time.
func (c *Call) FindUser(user string) (runtimes.Account, error) {
	if len(user) > maxUser {
		return runtimes.Account{}, abi.Errorf(abi.CodeInvalid, "a user has at most %d bytes", maxUser)
	}
	account, err := c.Scope.Sandbox.Machine.View().Account(user)
	if errors.Is(err, runtimes.ErrNoUser) {
		err = abi.Errorf(abi.CodeInvalid, "%v", err)
	}
	return account, err
}

// ActAs is [Call.FindUser], and makes that the user of the task's later calls.
func (c *Call) ActAs(user string) (runtimes.Account, error) {
	account, err := c.FindUser(user)
	if err == nil && user == "" {
		c.chosenUser.Store(nil)
	} else if err == nil {
		c.chosenUser.Store(&taskUser{c.Scope.Sandbox, user, account.FS})
	}
	return account, err
}

// User returns the user that the task had chosen when it made the call, or "" for the sandbox's.
func (c *Call) User() string {
	if c.user == nil || c.user.sandbox != c.Scope.Sandbox {
		return ""
	}
	return c.user.name
}

// Files returns the sandbox's files with the rights of [Call.User].
func (c *Call) Files() workspace.FS {
	if c.User() == "" {
		return c.Scope.Sandbox.FS
	}
	return c.user.files
}
