package interp

import (
	"fmt"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// loop runs body for as long as next says.
func (sh *Shell) loop(body script.List, next func() bool) {
	sh.loops++
	status := 0
	for round := int64(1); !sh.halted() && !sh.options.has(optNoexec); round++ {
		if more := next(); sh.flow == running {
			if !more || sh.meter.Loop(round) != nil {
				sh.status = status
				break
			}
			sh.list(body)
		}
		if status = sh.status; sh.flow == breaking || sh.flow == continuing {
			if sh.levels--; sh.levels > 0 {
				break
			}
			leaving := sh.flow == breaking
			if sh.flow = running; leaving {
				break
			}
		}
	}
	sh.loops--
}

func (sh *Shell) forEach(s *script.Stmt, c *script.For) {
	if !script.IsName(c.Name) {
		sh.status = sh.failf(1, "`%s': not a valid identifier", c.Name)
		return
	}
	items := sh.fields(c.Words)
	size, failed := sizeOf(items), false
	sh.charge(size)
	if c.Select {
		sh.loop(c.Body, func() bool {
			failed = len(items) > 0 && !sh.offer(c.Name, items)
			return len(items) > 0 && !failed
		})
	} else {
		sh.loop(c.Body, func() bool {
			if sh.reach(s); len(items) == 0 || !sh.announce(s) {
				return false
			}
			if sh.options.has(optXtrace) {
				sh.trace(c.Header())
			}
			// A nameref is pointed at each item in turn.
			failed, items = !sh.store(plain(c.Name), items[0], false), items[1:]
			return !failed
		})
	}
	if sh.charge(-size); failed {
		sh.settle(1)
	}
}

// offer shows the menu of select, and reads a choice.
func (sh *Shell) offer(name string, items []string) bool {
	prompt, ok := sh.lookup("PS3")
	if !ok {
		prompt = "#? "
	}
	for reply := ""; reply == ""; reply = sh.get("REPLY") {
		for i := range items {
			sh.warn(fmt.Sprintf("%d) %s\n", i+1, items[i]))
		}
		if sh.warn(prompt); sh.read([]string{"read"}) != 0 {
			sh.print("\n")
			return false
		}
	}
	if n, ok := parseInt(sh.get("REPLY")); ok && n > 0 && n <= int64(len(items)) {
		return sh.assign(name, items[n-1])
	}
	return sh.assign(name, "")
}

func (sh *Shell) count(s *script.Stmt, c *script.ArithFor) {
	ok, before, endless := true, c.Init, isBlank(c.Cond.Raw)
	clause := func(w *script.Word) (n int64) {
		if sh.reach(s); ok && sh.announce(s) {
			n, ok = sh.arithmeticCommand(w)
		}
		return n
	}
	sh.loop(c.Body, func() bool {
		clause(before)
		before = c.Step
		return (clause(c.Cond) != 0 || endless) && ok
	})
	if !ok {
		sh.settle(1)
	}
}
