package interp

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/proc"
)

func (sh *Shell) kill(args []string) (status int) {
	name := "TERM"
	switch args = args[1:]; {
	case len(args) == 0:
	case args[0] == "-l" || args[0] == "-L":
		return sh.listSignals(args[1:])
	case (args[0] == "-s" || args[0] == "-n") && len(args) > 1:
		name, args = args[1], args[2:]
	case args[0] != "--" && strings.HasPrefix(args[0], "-"):
		name, args = args[0][1:], args[1:]
	}
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	signal, ok := proc.Parse(name)
	if !ok {
		return sh.failf(1, "kill: %s: invalid signal specification", name)
	} else if len(args) == 0 {
		return sh.failf(2, "kill: usage: kill [-s sigspec | -n signum | -sigspec] pid | jobspec ... or kill -l [sigspec]")
	}
	if signal.Name() == "STOP" {
		return sh.failf(1, "kill: SIGSTOP is not supported: nothing can be suspended")
	}
	for _, arg := range args {
		pid, err := strconv.Atoi(arg)
		if j := sh.findJob(arg); err != nil && j != nil {
			pid = -j.pid
		} else if strings.HasPrefix(arg, "%") {
			status = sh.failf(1, "kill: %s: no such job", arg)
			continue
		} else if err != nil {
			status = sh.failf(1, "kill: %s: arguments must be process or job IDs", arg)
			continue
		}
		if !sh.sys.procs.Signal(signal, func(p *proc.Proc) bool {
			return p.PID == pid || p.Group == -pid || pid == 0 && p.Tree == sh.proc.Tree
		}) {
			status = sh.failf(1, "kill: (%d) - No such process", pid)
		}
	}
	return status
}

func (sh *Shell) listSignals(specs []string) (status int) {
	for signal, listed := proc.Hangup, 0; signal <= proc.Last && len(specs) == 0; signal++ {
		if signal.Name() == "" {
			continue
		}
		end := "\t"
		if listed++; listed%5 == 0 {
			end = "\n"
		} else if signal == proc.Last {
			end = "\t\n"
		}
		sh.print(fmt.Sprintf("%2d) SIG%s%s", signal, signal.Name(), end))
	}
	for _, spec := range specs {
		n, err := strconv.Atoi(spec)
		if n > 128 {
			n -= 128
		}
		if signal, ok := proc.Parse(spec); err != nil && ok {
			sh.print(strconv.Itoa(int(signal)) + "\n")
		} else if name := proc.Signal(n).Name(); err == nil && name != "" {
			sh.print(name + "\n")
		} else {
			status = sh.failf(1, "kill: %s: invalid signal specification", spec)
		}
	}
	return status
}
