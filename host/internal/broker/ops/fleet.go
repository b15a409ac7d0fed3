package ops

import (
	"cmp"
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
	if err := mayUseFleet(c, config.ManageSandboxes, principal.Administer()); err != nil {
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
	f := c.Broker.Fleet
	return broker.Later(c, func() (abi.NamedSandbox, error) {
		// A name could pass to another sandbox after the check, and an id cannot.
		own, _ := c.Caller.SandboxID()
		sb, leave, err := f.Use(cmp.Or(own, args.Sandbox), args.Passive)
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
}

func sandboxCreate(c *broker.Call, args abi.NewSandbox) (abi.NamedSandbox, error) {
	if args.Fork != "" && args.Snapshot != "" {
		return abi.NamedSandbox{}, abi.Errorf(abi.CodeInvalid, "a sandbox is made from a snapshot or a fork, not both")
	}
	target, request := args.Name, requestOf(args)
	return changeFleet(c, "sandbox.create", &target, func(f *fleet.Fleet) (_ abi.NamedSandbox, err error) {
		if args.NoPull && args.Image != "" {
			if _, err := f.Images().Describe(args.Image); err != nil {
				return abi.NamedSandbox{}, err
			}
		}
		var info fleet.Info
		if args.Fork != "" {
			info, err = f.Fork(c.Context(), args.Fork, request)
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
	return readFleet(c, principal.UseSandbox(args.Sandbox), func(f *fleet.Fleet) (abi.NamedSandbox, error) { return describeSandbox(f.Get(args.Sandbox)) })
}

// fromAll lists what every replica has. A plugin need not know of replicas, so
// it is the host that tells the client of those that did not answer.
func fromAll[T any](c *broker.Call, list func(context.Context) ([]T, []fleet.Unreachable)) []T {
	all, missed := list(c.Context())
	for _, m := range missed {
		c.NoteUnreachable(m.Replica)
	}
	return all
}

func sandboxList(c *broker.Call, args abi.LabelArgs) (abi.NamedSandboxes, error) {
	action := principal.Administer()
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
			if _, has := info.Labels[args.Label]; (has || args.Label == "") && (!confined || own == info.ID) {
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
	return changeFleet(c, "sandbox.update", &args.Sandbox, func(f *fleet.Fleet) (abi.NamedSandbox, error) {
		return describeSandbox(f.Update(args.Sandbox, change))
	})
}

func sandboxStop(c *broker.Call, args abi.SandboxArgs) (abi.NamedSandbox, error) {
	return changeFleet(c, "sandbox.stop", &args.Sandbox, func(f *fleet.Fleet) (abi.NamedSandbox, error) {
		return describeSandbox(f.Stop(args.Sandbox))
	})
}

func sandboxPause(c *broker.Call, args abi.SandboxArgs) (abi.NamedSandbox, error) {
	return changeFleet(c, "sandbox.pause", &args.Sandbox, func(f *fleet.Fleet) (abi.NamedSandbox, error) {
		return describeSandbox(f.Pause(c.Context(), args.Sandbox))
	})
}

func sandboxToken(c *broker.Call, args abi.SandboxArgs) (abi.Token, error) {
	return changeFleet(c, "sandbox.token", &args.Sandbox, func(f *fleet.Fleet) (abi.Token, error) {
		token, err := f.Token(args.Sandbox)
		return abi.Token{Token: token}, err
	})
}

func sandboxDelete(c *broker.Call, args abi.SandboxArgs) (abi.None, error) {
	return changeFleet(c, "sandbox.delete", &args.Sandbox, func(f *fleet.Fleet) (abi.None, error) { return abi.None{}, f.Delete(args.Sandbox) })
}

func snapshotCreate(c *broker.Call, args abi.NewSnapshot) (abi.Snapshot, error) {
	return changeFleet(c, "snapshot.create", &args.Sandbox, func(f *fleet.Fleet) (abi.Snapshot, error) {
		info, err := f.Snapshot(c.Context(), args.Sandbox, snapshot.Request{Name: args.Name, Labels: args.Labels, Lifetime: config.Duration(handle.Millis(args.Lifetime))})
		return describeSnapshot(info), err
	})
}

func snapshotGet(c *broker.Call, args abi.SnapshotArgs) (abi.Snapshot, error) {
	return readFleet(c, principal.Administer(), func(f *fleet.Fleet) (abi.Snapshot, error) {
		info, err := f.Snapshots().Get(args.Snapshot)
		return describeSnapshot(info), err
	})
}

func snapshotList(c *broker.Call, args abi.LabelArgs) (abi.Snapshots, error) {
	return readFleet(c, principal.Administer(), func(f *fleet.Fleet) (abi.Snapshots, error) {
		list := []abi.Snapshot{}
		for _, info := range fromAll(c, f.ListAllSnapshots) {
			if _, has := info.Labels[args.Label]; has || args.Label == "" {
				list = append(list, describeSnapshot(info))
			}
		}
		return abi.Snapshots{Snapshots: list}, nil
	})
}

func snapshotDelete(c *broker.Call, args abi.SnapshotArgs) (abi.None, error) {
	return changeFleet(c, "snapshot.delete", &args.Snapshot, func(f *fleet.Fleet) (abi.None, error) {
		return abi.None{}, f.Snapshots().Delete(args.Snapshot)
	})
}
