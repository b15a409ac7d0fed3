package pdktest

import (
	"cmp"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

func checkSize(size *abi.Size) error {
	if size != nil && (min(size.Cols, size.Rows) < 1 || max(size.Cols, size.Rows) > 1000) {
		return abi.Errorf(abi.CodeInvalid, "a terminal has 1 to 1000 columns and rows, not %d by %d", size.Cols, size.Rows)
	}
	return nil
}

func (h *Host) checkSpawn(args abi.SpawnArgs, inSession bool) error {
	_, _, refusal := h.resolveRuntime(abi.RuntimeArgs{Family: args.Family, Runtime: args.Runtime})
	switch {
	case args.Family == "" && (args.Runtime == "" || strings.Contains(args.Runtime, "/")):
		return abi.Errorf(abi.CodeInvalid, "name a family, a runtime or a program, not %q", args.Runtime)
	case refusal != nil:
		return refusal
	case args.Output != abi.OutputOwn && args.Output != abi.OutputSession && args.Output != abi.OutputBoth:
		return abi.Errorf(abi.CodeUnsupported, "there is no output %q", args.Output)
	case args.Output != abi.OutputOwn && !inSession:
		return abi.Errorf(abi.CodeInvalid, "output %q needs a session as the owner", args.Output)
	case h.onSpawn == nil:
		return h.failTest(abi.CodeUnsupported, "the plugin spawned %s %q; say what that does with OnSpawn", cmp.Or(args.Runtime, args.Family), args.Args)
	}
	for name, value := range args.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return abi.Errorf(abi.CodeInvalid, "%q cannot be set as an environment variable", name)
		}
	}
	_, err := h.lookUp(h.absolute(args.Dir), abi.TypeDir)
	return cmp.Or(checkSize(args.Terminal), err)
}

func procSpawn(c *call, args abi.SpawnArgs) (abi.Proc, error) {
	h := c.host
	owner, err := h.open(args.Owner, c.node)
	if err != nil {
		return abi.Proc{}, err
	}
	if args.User == "" && c.userIn == h {
		args.User = c.user
	}
	if _, err := h.findUser(args.User); err != nil {
		return abi.Proc{}, err
	}
	s, inSession := owner.value.(*session)
	if err := h.checkSpawn(args, inSession); err != nil {
		return abi.Proc{}, err
	}
	p := &Process{Command: Command{args, string(c.payload)}, Input: string(c.payload), host: h, stdinClosed: !args.OpenStdin && args.Terminal == nil}
	if p.outcome = h.onSpawn(p.Command); p.outcome.Err != nil {
		return abi.Proc{}, p.outcome.Err
	}
	n := h.attach(owner, "proc", p)
	p.status = abi.Proc{Handle: n.handle, Running: true, PID: 2 + len(h.Processes())}
	if args.Output == abi.OutputSession {
		p.logs = [2]*log{s.stdout, s.stderr}
	} else {
		p.logs = [2]*log{h.newLog(n), h.newLog(n)}
	}
	if args.Output == abi.OutputBoth {
		p.copies = [2]*log{s.stdout, s.stderr}
	}
	if inSession {
		s.Spawned++
	}
	h.processes = append(h.processes, p)

	// Nothing happens yet, so that a plugin that forgets to wait is found out.
	h.at(h.now, p.Running, func() {
		p.write(0, p.outcome.Stdout)
		p.write(1, p.outcome.Stderr)
	})
	if !p.outcome.Running {
		h.at(h.now+pdk.Millis(p.outcome.After), p.Running, func() { p.end(p.outcome.ExitCode) })
	}
	h.at(h.deadline(args.Timeout), p.Running, func() { p.stop("SIGTERM", true) })
	return p.describe(), nil
}
