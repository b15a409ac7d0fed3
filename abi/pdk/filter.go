package pdk

import (
	"cmp"
	"fmt"

	"github.com/sandhost/sandhost/abi"
)

// Setup registers the "setup" handler of a [filter] in plugin.toml. It can read
// the plugin's settings, and its error stops the server's start or reload.
func Setup(name string, handle func() (abi.FilterSetup, error)) {
	register(name, func(t *Task) error {
		setup, err := handle()
		if err != nil {
			return err
		}
		return t.ReplyJSON(200, setup)
	})
}

// Before registers the "before" handler of a [filter]. The zero verdict passes the request, and an error refuses it.
func Before(name string, handle func(*Task, abi.FilterRequest) (abi.Verdict, error)) {
	registerFilter(name, handle)
}

// After registers the "after" handler of a [filter]. The zero verdict passes the reply, and an error withholds it.
func After(name string, handle func(*Task, abi.FilterResult) (abi.Verdict, error)) {
	registerFilter(name, handle)
}

func registerFilter[In any](name string, handle func(*Task, In) (abi.Verdict, error)) {
	register(name, func(t *Task) error {
		var in In
		if err := decode(t.input, &in); err != nil {
			return err
		}
		t.input = nil
		verdict, err := handle(t, in)
		if err != nil {
			return err
		}
		verdict.Action = cmp.Or(verdict.Action, abi.ActionPass)
		return t.ReplyJSON(200, verdict)
	})
}

// Refuse returns a verdict that answers 403 with a reason.
func Refuse(format string, args ...any) abi.Verdict {
	return abi.Verdict{Action: abi.ActionRefuse, Reason: fmt.Sprintf(format, args...)}
}

// Hold returns a verdict that has the request wait for an operator, who is shown the reason.
func Hold(format string, args ...any) abi.Verdict {
	return abi.Verdict{Action: abi.ActionHold, Reason: fmt.Sprintf(format, args...)}
}

// Principal says for whom the task works.
func (t *Task) Principal() abi.Principal {
	if t.event.Principal == nil {
		return abi.Principal{}
	}
	return *t.event.Principal
}
