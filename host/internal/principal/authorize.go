package principal

import "github.com/sandhost/sandhost/abi"

// Action is something that a principal asks to do. The zero value is [Administer].
type Action struct {
	// usesSandbox says that the action stays within the sandbox with this id or name.
	usesSandbox bool
	sandbox     string
}

// Administer is any action that reaches beyond the use of one sandbox: to
// create, change, stop or delete a sandbox, to touch snapshots, or to see the whole server.
func Administer() Action { return Action{} }

// UseSandbox is to describe the sandbox with this id or name, or to work in it.
func UseSandbox(name string) Action { return Action{usesSandbox: true, sandbox: name} }

// Directory knows the sandboxes that actions name.
type Directory interface {
	// IDOf returns the id of the sandbox with this id or name, or "" if there is none.
	IDOf(name string) string
}

// Authorize returns nil if p may take the action, or else an error with
// [abi.CodeDenied]. The error does not tell whether another's sandbox exists.
// Only [UseSandbox] needs a directory.
//
// A name can pass to another sandbox after the check, and an id cannot. So act
// for a confined principal on [Principal.SandboxID], not on the name.
func Authorize(p Principal, action Action, sandboxes Directory) error {
	switch p.kind {
	case operatorKind:
		return nil
	case sandboxKind:
		if action.usesSandbox && p.id != "" && sandboxes.IDOf(action.sandbox) == p.id {
			return nil
		}
		return abi.Errorf(abi.CodeDenied, "this caller may only read and use the sandbox %s; anything else needs the server's own credential", p.id)
	}
	return abi.Errorf(abi.CodeDenied, "this caller has not been authenticated")
}
