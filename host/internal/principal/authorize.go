package principal

import "github.com/sandhost/sandhost/abi"

// Action is something that a principal asks to do. The zero value is [Administer].
type Action struct {
	// forTeams says that the action stays within what the caller's team has.
	forTeams bool
	// usesSandbox says that it stays within the sandbox with this id or name.
	usesSandbox bool
	sandbox     string
	// aboutSelf says that it tells only of the caller.
	aboutSelf bool
}

// Administer is any action about the whole server, which only the operator may take.
func Administer() Action { return Action{} }

// Manage is to list, create, change or delete sandboxes, snapshots and images.
// The handler must still leave out what the caller does not see; ask [Principal.Sees].
func Manage() Action { return Action{forTeams: true} }

// UseSandbox is to describe the sandbox with this id or name, or to work in it.
// The handler must find the sandbox with [Directory.Resolve].
func UseSandbox(name string) Action { return Action{forTeams: true, usesSandbox: true, sandbox: name} }

// DescribeSelf is to ask who one is, which any authenticated caller may.
func DescribeSelf() Action { return Action{forTeams: true, aboutSelf: true} }

// Directory knows the sandboxes that actions name.
type Directory interface {
	// Resolve returns the id of the sandbox that the caller means by an id or name. One
	// that the caller does not see is not found, with the same error as one that never was.
	Resolve(caller Principal, name string) (id string, err error)
}

// Sees reports whether what a team has exists for p. The team "" is the operator's.
func (p Principal) Sees(team string) bool {
	return p.kind == operatorKind || p.kind != nobodyKind && p.team == team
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
	case teamKind:
		if action.forTeams {
			return nil
		}
		return abi.Errorf(abi.CodeDenied, "this is about the whole server, and needs the operator's credential and not a team's")
	case sandboxKind:
		if action.aboutSelf {
			return nil
		}
		if action.usesSandbox {
			if id, err := sandboxes.Resolve(p, action.sandbox); err == nil && id == p.id {
				return nil
			}
		}
		return abi.Errorf(abi.CodeDenied, "this caller may only read and use the sandbox %s; anything else needs the server's own credential", p.id)
	}
	return abi.Errorf(abi.CodeDenied, "this caller has not been authenticated")
}
