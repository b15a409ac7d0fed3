package pdktest

import (
	"bytes"
	"cmp"

	"github.com/sandhost/sandhost/abi"
)

// Activity is a piece of work that the plugin has shown to the console.
type Activity struct {
	abi.NewActivity
	// Outcome is empty unless the plugin has ended it.
	Outcome  abi.Outcome
	ExitCode *int

	logs    [2]*log // its stdout and stderr; nil once it has ended
	written []byte
}

// Activities returns all that the plugin has begun, oldest first.
func (h *Host) Activities() []*Activity { return h.activities }

// Output is its stdout, its stderr, and then what the plugin has written.
func (a *Activity) Output() string {
	var all []byte
	for i, part := range []*abi.ActivityOutput{a.Stdout, a.Stderr} {
		if a.logs[i] == nil {
			continue
		}
		data, _ := a.logs[i].read(part.From, never)
		if _, data, _ = bytes.Cut(data, []byte(part.After)); part.Until != "" {
			data, _, _ = bytes.Cut(data, []byte(part.Until))
		}
		all = append(all, data...)
	}
	return string(append(all, a.written...))
}

func activityBegin(c *call, args abi.NewActivity) (abi.HandleArgs, error) {
	const maxKind, maxMarker = 32, 1 << 10
	owner, err := c.host.open(args.Owner, c.node)
	if err != nil {
		return abi.HandleArgs{}, err
	}
	if len(args.Kind) > maxKind || args.Interruptible && args.Proc == "" {
		return abi.HandleArgs{}, abi.Errorf(abi.CodeInvalid, "a kind has at most %d bytes, and only an activity with a process can be interruptible", maxKind)
	}
	if args.Proc != "" {
		if _, err := find[*Process](c.host, args.Proc, "process"); err != nil {
			return abi.HandleArgs{}, err
		}
	}
	args.Kind = cmp.Or(args.Kind, "command")
	a := &Activity{NewActivity: args}
	for i, part := range []*abi.ActivityOutput{args.Stdout, args.Stderr} {
		if part == nil {
			continue
		}
		if a.logs[i], err = find[*log](c.host, part.Log, "log"); err != nil {
			return abi.HandleArgs{}, err
		}
		if max(len(part.After), len(part.Until)) > maxMarker {
			return abi.HandleArgs{}, abi.Errorf(abi.CodeInvalid, "a marker has at most %d bytes", maxMarker)
		}
	}
	c.host.activities = append(c.host.activities, a)
	return abi.HandleArgs{Handle: c.host.attach(owner, "activity", a).handle}, nil
}

func activityWrite(c *call, args abi.HandleArgs) (abi.None, error) {
	a, err := find[*Activity](c.host, args.Handle, "activity")
	if err == nil {
		a.written = append(a.written, c.payload...)
	}
	return abi.None{}, err
}

func activityEnd(c *call, args abi.ActivityResult) (abi.None, error) {
	a, err := find[*Activity](c.host, args.Activity, "activity")
	if err != nil {
		return abi.None{}, err
	}
	switch args.Outcome {
	case abi.OutcomeOK, abi.OutcomeError, abi.OutcomeTimeout, abi.OutcomeKilled:
	default:
		return abi.None{}, abi.Errorf(abi.CodeUnsupported, "there is no outcome %.32q", args.Outcome)
	}
	a.written, a.logs = append([]byte(a.Output()), c.payload...), [2]*log{}
	a.Outcome, a.ExitCode = args.Outcome, args.ExitCode
	c.host.close(c.host.handles[args.Activity])
	return abi.None{}, nil
}
