package ops

import (
	"context"
	"errors"
	"syscall"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/snapshot"
	"github.com/sandhost/sandhost/host/internal/stored"
)

// readFleet runs an operation that only describes.
func readFleet[Out any](c *broker.Call, action principal.Action, read func(*fleet.Fleet) (Out, error)) (none Out, _ error) {
	if err := mayUseFleet(c, config.ReadSandboxes, action); err != nil {
		return none, err
	}
	return broker.Later(c, func() (Out, error) { return read(c.Broker.Fleet) })
}

// changeFleet runs an operation that changes the target, which the audit log records.
func changeFleet[Out any](c *broker.Call, action string, target *string, change func(*fleet.Fleet) (Out, error)) (none Out, _ error) {
	if err := mayUseFleet(c, config.ManageSandboxes, principal.Manage()); err != nil {
		return none, err
	}
	return broker.Later(c, func() (Out, error) {
		out, err := change(c.Broker.Fleet)
		if bad, ok := errors.AsType[*manifest.InputError](err); ok {
			err = abi.Errorf(abi.CodeInvalid, "%v", bad)
		} else if _, full := errors.AsType[*stored.FullError](err); full {
			err = &abi.Error{Code: abi.CodeIO, Message: err.Error(), Errno: int(syscall.ENOSPC), ErrnoName: "ENOSPC"}
		}
		c.Audit(action, err, "target", broker.AuditText(*target))
		return out, err
	})
}

// inSandbox returns an operation that calls do with the id of the sandbox that the task's caller means by a name.
func inSandbox[Out any](c *broker.Call, name string, do func(f *fleet.Fleet, id string) (Out, error)) func(*fleet.Fleet) (Out, error) {
	return func(f *fleet.Fleet) (none Out, err error) {
		// A name could pass to another sandbox after the check of a confined caller, and an id cannot.
		id, confined := c.Caller.SandboxID()
		if !confined {
			if id, err = f.Resolve(c.Caller, name); err != nil {
				return none, err
			}
		}
		return do(f, id)
	}
}

func sandboxInfo(c *broker.Call, _ abi.None) (abi.SandboxDetail, error) {
	sb := c.Scope.Sandbox
	return abi.SandboxDetail{ID: sb.ID, Isolation: sb.Level.Name, Workspace: sb.Workspace, Home: sb.Home}, nil
}

func sandboxEnter(c *broker.Call, args abi.EnterArgs) (abi.NamedSandbox, error) {
	if err := mayUseFleet(c, config.EnterSandboxes, principal.UseSandbox(args.Sandbox)); err != nil {
		return abi.NamedSandbox{}, err
	}
	if err := c.CheckIdleLocked(); err != nil {
		return abi.NamedSandbox{}, err
	}
	enter := inSandbox(c, args.Sandbox, func(f *fleet.Fleet, id string) (abi.NamedSandbox, error) {
		sb, leave, err := f.Use(id, args.Passive)
		if err != nil {
			return abi.NamedSandbox{}, err
		}
		info, err := describeSandbox(f.Get(sb.ID))
		if err == nil {
			err = c.Enter(sb, leave)
		}
		if err != nil {
			leave()
		}
		return info, err
	})
	return broker.Later(c, func() (abi.NamedSandbox, error) { return enter(c.Broker.Fleet) })
}

func sandboxCreate(c *broker.Call, args abi.NewSandbox) (abi.NamedSandbox, error) {
	if args.Fork != "" && args.Snapshot != "" {
		return abi.NamedSandbox{}, abi.Errorf(abi.CodeInvalid, "a sandbox is made from a snapshot or a fork, not both")
	}
	target, request := args.Name, requestOf(args)
	request.Team = c.Caller.Team()
	return changeFleet(c, "sandbox.create", &target, func(f *fleet.Fleet) (_ abi.NamedSandbox, err error) {
		if args.NoPull && args.Image != "" {
			if _, err := f.Images(request.Team).Describe(args.Image); err != nil {
				return abi.NamedSandbox{}, err
			}
		}
		var info fleet.Info
		if args.Fork != "" {
			info, err = inSandbox(c, args.Fork, func(f *fleet.Fleet, id string) (fleet.Info, error) { return f.Fork(c.Context(), id, request) })(f)
		} else {
			info, err = f.Create(c.Context(), request)
		}
		if err == nil {
			target = info.ID
		}
		return describeSandbox(info, err)
	})
}

func sandboxGet(c *broker.Call, args abi.SandboxArgs) (abi.NamedSandbox, error) {
	return readFleet(c, principal.UseSandbox(args.Sandbox), inSandbox(c, args.Sandbox, func(f *fleet.Fleet, id string) (abi.NamedSandbox, error) {
		return describeSandbox(f.Get(id))
	}))
}

// fromAll lists what every replica has. A plugin need not know of replicas, so
// it is the host that tells the client of those that did not answer.
//
// Plugins find their own things in lists, by names and labels. So their lists have only what
// the caller's team has, also for the operator: a team's snapshot must not pass for the operator's.
func fromAll[T any](c *broker.Call, list func(context.Context, principal.Principal) ([]T, []fleet.Unreachable)) []T {
	all, missed := list(c.Context(), c.Caller)
	for _, m := range missed {
		c.NoteUnreachable(m.Replica)
	}
	return all
}

func sandboxList(c *broker.Call, args abi.LabelArgs) (abi.NamedSandboxes, error) {
	action := principal.Manage()
	own, confined := c.Caller.SandboxID()
	if confined {
		action = principal.UseSandbox(own)
	}
	return readFleet(c, action, func(f *fleet.Fleet) (abi.NamedSandboxes, error) {
		list := []abi.NamedSandbox{}
		var infos []fleet.Info
		if confined {
			infos = f.List() // a sandbox must not make its server call on others
		} else {
			infos = fromAll(c, f.ListAll)
		}
		for _, info := range infos {
			if _, has := info.Labels[args.Label]; (has || args.Label == "") && info.Team == c.Caller.Team() && (!confined || own == info.ID) {
				described, _ := describeSandbox(info, nil)
				list = append(list, described)
			}
		}
		return abi.NamedSandboxes{Sandboxes: list}, nil
	})
}

func sandboxUpdate(c *broker.Call, args abi.SandboxChange) (abi.NamedSandbox, error) {
	change := fleet.Change{
		Network: networkOf(args.Network), Labels: args.Labels, Lifetime: durationOf(args.Lifetime),
		Extend: config.Duration(handle.Millis(args.Extend)), OnExpiry: string(args.OnExpiry), Restore: args.Restore,
		WidestNetwork: isWidest(args.Network), Suspension: suspensionOf(args.Suspension),
	}
	return changeFleet(c, "sandbox.update", &args.Sandbox, inSandbox(c, args.Sandbox, func(f *fleet.Fleet, id string) (abi.NamedSandbox, error) {
		return describeSandbox(f.Update(id, change))
	}))
}

func sandboxStop(c *broker.Call, args abi.SandboxArgs) (abi.NamedSandbox, error) {
	return changeFleet(c, "sandbox.stop", &args.Sandbox, inSandbox(c, args.Sandbox, func(f *fleet.Fleet, id string) (abi.NamedSandbox, error) {
		return describeSandbox(f.Stop(id))
	}))
}

func sandboxPause(c *broker.Call, args abi.SandboxArgs) (abi.NamedSandbox, error) {
	return changeFleet(c, "sandbox.pause", &args.Sandbox, inSandbox(c, args.Sandbox, func(f *fleet.Fleet, id string) (abi.NamedSandbox, error) {
		return describeSandbox(f.Pause(c.Context(), id))
	}))
}

func sandboxToken(c *broker.Call, args abi.SandboxArgs) (abi.Token, error) {
	return changeFleet(c, "sandbox.token", &args.Sandbox, inSandbox(c, args.Sandbox, func(f *fleet.Fleet, id string) (abi.Token, error) {
		token, err := f.Token(id)
		return abi.Token{Token: token}, err
	}))
}

func sandboxDelete(c *broker.Call, args abi.SandboxArgs) (abi.None, error) {
	return changeFleet(c, "sandbox.delete", &args.Sandbox, inSandbox(c, args.Sandbox, func(f *fleet.Fleet, id string) (abi.None, error) {
		return abi.None{}, f.Delete(id)
	}))
}

func snapshotCreate(c *broker.Call, args abi.NewSnapshot) (abi.Snapshot, error) {
	return changeFleet(c, "snapshot.create", &args.Sandbox, inSandbox(c, args.Sandbox, func(f *fleet.Fleet, id string) (abi.Snapshot, error) {
		info, err := f.Snapshot(c.Context(), id, snapshot.Request{
			Name: args.Name, Labels: args.Labels, Lifetime: config.Duration(handle.Millis(args.Lifetime)), KeepEnv: args.KeepEnv, Memory: args.Memory,
		})
		return describeSnapshot(info), err
	}))
}

func snapshotGet(c *broker.Call, args abi.SnapshotArgs) (abi.Snapshot, error) {
	return readFleet(c, principal.Manage(), func(f *fleet.Fleet) (abi.Snapshot, error) {
		info, err := f.ResolveSnapshot(c.Caller, args.Snapshot)
		return describeSnapshot(info), err
	})
}

func snapshotList(c *broker.Call, args abi.LabelArgs) (abi.Snapshots, error) {
	return readFleet(c, principal.Manage(), func(f *fleet.Fleet) (abi.Snapshots, error) {
		list := []abi.Snapshot{}
		for _, info := range fromAll(c, f.ListAllSnapshots) {
			if _, has := info.Labels[args.Label]; (has || args.Label == "") && info.Team == c.Caller.Team() {
				list = append(list, describeSnapshot(info))
			}
		}
		return abi.Snapshots{Snapshots: list}, nil
	})
}

func snapshotDelete(c *broker.Call, args abi.SnapshotArgs) (abi.None, error) {
	return changeFleet(c, "snapshot.delete", &args.Snapshot, func(f *fleet.Fleet) (abi.None, error) {
		info, err := f.ResolveSnapshot(c.Caller, args.Snapshot)
		if err != nil {
			return abi.None{}, err
		}
		return abi.None{}, f.Snapshots().Delete(info.ID)
	})
}
