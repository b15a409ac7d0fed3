package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// maxREPL bounds the text, which each session's record holds.
const maxREPL = 4 << 10

// checkREPL refuses a runtime's repl key where it could not work.
func (r Runtime) checkREPL() error {
	switch {
	case r.REPL == "":
		return nil
	case r.REPL != "{request}" && (!strings.Contains(r.REPL, "{file}") || !strings.Contains(r.REPL, "{marker}")):
		return errors.New(`must make the interpreter run {file} and then print {marker}, as in ".read '{file}'\n.print {marker}"`)
	case len(r.REPL) > maxREPL:
		return fmt.Errorf("must be at most %v", Size(maxREPL))
	case len(r.Compile) > 0:
		return errors.New("cannot go with compile, as one process runs all of a session's code")
	case r.Family != "" && r.Family != abi.FamilyCustom:
		return fmt.Errorf("cannot go with the family %q, whose plugin has its own sessions", r.Family)
	case slices.ContainsFunc(r.Command, func(arg string) bool { return strings.Contains(arg, "{file}") || strings.Contains(arg, "{out}") }):
		return errors.New("needs a command without {file} or {out}, as the interpreter starts before there is any code")
	}
	return nil
}
