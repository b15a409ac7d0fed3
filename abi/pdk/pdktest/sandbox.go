package pdktest

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/rules"
)

// The fake has no templates or ceilings, and no sandbox stops for idleness.

var sandboxName = regexp.MustCompile(`^[\w.-]{0,128}$`)

// AddSandbox makes a named sandbox, which needs no grant, and returns its host.
func (h *Host) AddSandbox(args abi.NewSandbox) *Host {
	h.t.Helper()
	created, err := h.createSandbox(args)
	if err != nil {
		h.t.Fatalf("pdktest: %v", err)
	}
	return created
}

// In returns the host of the sandbox with that id or name. Its files, handles
// and requests are that sandbox's; the clock and the scripts are shared.
func (h *Host) In(sandbox string) *Host {
	h.t.Helper()
	other, err := h.findSandbox(sandbox)
	if err != nil {
		h.t.Fatalf("pdktest: %v", err)
	}
	return other
}

// Sandbox describes the host's sandbox.
func (h *Host) Sandbox() abi.NamedSandbox { return h.info }

// Sandboxes describes the named sandboxes, oldest first.
func (h *Host) Sandboxes() []abi.NamedSandbox {
	list := []abi.NamedSandbox{}
	for _, named := range h.sandboxes[1:] {
		list = append(list, named.info)
	}
	return list
}

func (s *server) addSandbox(info abi.NamedSandbox, origin fileTree) *Host {
	h := &Host{server: s, info: info, origin: origin, root: &node{handle: abi.Sandbox}, lost: map[abi.ForgetArgs]abi.Lost{}}
	h.handles, h.info.CreatedAt = map[abi.Handle]*node{abi.Sandbox: h.root}, s.now
	h.restore(origin)
	h.wake()
	s.sandboxes = append(s.sandboxes, h)
	return h
}

// restore replaces the sandbox's files.
func (h *Host) restore(files fileTree) {
	h.files = fileTree{}
	maps.Copy(h.files, files)
	_, _ = h.mkdir(h.info.Workspace), h.mkdir(Home) // only a file of that name is in their way
}

func (h *Host) wake() {
	if h.info.Paused = false; !h.info.Running {
		// StartedAt tells one run from the next, so it differs even if no time has passed.
		h.lastStart = max(h.now, h.lastStart+1)
		h.info.Running, h.info.StartedAt = true, h.lastStart
	}
}

func (h *Host) delete() {
	h.stop()
	h.info.ExpiresAt = 0
	h.sandboxes = slices.DeleteFunc(h.sandboxes, func(other *Host) bool { return other == h })
}

// expireAt sets the end of the sandbox's lifetime, or with 0 takes it away.
func (h *Host) expireAt(when int64) {
	h.info.ExpiresAt = when
	h.at(when, func() bool { return when != 0 && h.info.ExpiresAt == when }, func() {
		if h.info.SuspendedAt != 0 {
			h.delete()
			return
		} else if h.info.ExpiresAt = 0; h.info.OnExpiry == abi.ExpiryPause {
			h.info.Paused = h.info.Running
			h.suspend()
			return
		}
		switch h.stop(); h.info.OnExpiry {
		case abi.ExpiryStop:
			h.suspend()
		case abi.ExpiryDiscard:
			h.discard()
		default:
			h.delete()
		}
	})
}

func (s *server) findSandbox(name string) (*Host, error) {
	for _, h := range s.sandboxes {
		if name != "" && (h.info.ID == name || h.info.Name == name) {
			return h, nil
		}
	}
	return nil, abi.Errorf(abi.CodeNotFound, "there is no sandbox %.128q", name)
}

func (c *call) needs(grant string) error {
	return c.host.manifest.Grants.CheckSandboxes(c.host.manifest.Name, grant)
}

// reachSandbox checks a grant and finds a sandbox. The default one cannot be managed.
func (c *call) reachSandbox(grant, name string) (*Host, error) {
	if err := c.needs(grant); err != nil {
		return nil, err
	}
	h, err := c.host.findSandbox(name)
	if h == c.host.sandboxes[0] && grant == rules.ManageSandboxes {
		return nil, abi.Errorf(abi.CodeInvalid, "the default sandbox cannot be changed")
	}
	return h, err
}

func checkName(name string, taken bool) error {
	if !sandboxName.MatchString(name) {
		return abi.Errorf(abi.CodeInvalid, `name: must be up to 128 letters, digits and ". _ -"`)
	} else if taken {
		return abi.Errorf(abi.CodeConflict, "the name %q is taken", name)
	}
	return nil
}

// describeNetwork leaves out the values of secrets.
func describeNetwork(network abi.Network) abi.Network {
	if network.Mode == abi.NetworkWidest {
		network.Mode = abi.NetworkPublic
	}
	network.Secrets = slices.Clone(network.Secrets)
	for i := range network.Secrets {
		network.Secrets[i].Value = ""
	}
	return network
}

// sandboxSource returns the defaults and the files that a new sandbox starts from.
func (h *Host) sandboxSource(args abi.NewSandbox) (info abi.NamedSandbox, files fileTree, _ error) {
	info = abi.NamedSandbox{Template: "default", Isolation: "namespace", Workspace: cmp.Or(args.Workspace, Workspace), Network: abi.Network{Mode: abi.NetworkNone}}
	switch {
	case args.Fork != "" && args.Snapshot != "":
		return info, nil, abi.Errorf(abi.CodeInvalid, "a sandbox is made from a snapshot or a fork, not both")
	case args.Fork != "":
		parent, err := h.findSandbox(args.Fork)
		if err != nil {
			return info, nil, err
		}
		from := parent.info
		info.Template, info.Workspace, info.Limits, info.Network, info.IdleStop = from.Template, from.Workspace, from.Limits, from.Network, from.IdleStop
		info.Image, files = from.Image, maps.Clone(parent.files)
	case args.Snapshot != "":
		from, err := h.findSnapshot(args.Snapshot)
		if err != nil {
			return info, nil, err
		}
		info.Snapshot, info.Workspace, info.Image, files = from.ID, from.Workspace, from.image, from.files
	}
	if !path.IsAbs(info.Workspace) || cmp.Or(args.Workspace, info.Workspace) != info.Workspace {
		return info, nil, abi.Errorf(abi.CodeInvalid, "workspace: must be an absolute path, and that of the snapshot or fork if there is one")
	}
	return info, files, nil
}

func (h *Host) createSandbox(args abi.NewSandbox) (*Host, error) {
	namesake, _ := h.findSandbox(args.Name)
	info, files, err := h.sandboxSource(args)
	if err := cmp.Or(checkName(args.Name, namesake != nil), err); err != nil {
		return nil, err
	}
	h.counter++
	info.ID, info.Name, info.Labels = fmt.Sprintf("sb-%d", h.counter), args.Name, maps.Clone(args.Labels)
	info.Template, info.Limits, info.OnExpiry = cmp.Or(args.Template, info.Template), cmp.Or(args.Limits, info.Limits), cmp.Or(args.OnExpiry, abi.ExpiryDelete)
	if info.Image = cmp.Or(args.Image, info.Image); args.Network != nil {
		info.Network = describeNetwork(*args.Network)
	}
	if args.IdleStop != nil {
		info.IdleStop = *args.IdleStop
	}
	info.Suspension = args.Suspension
	created := h.addSandbox(info, files)
	if args.Lifetime > 0 {
		created.expireAt(h.deadline(args.Lifetime))
	}
	return created, nil
}

func sandboxCreate(c *call, args abi.NewSandbox) (none abi.NamedSandbox, _ error) {
	if err := c.needs(rules.ManageSandboxes); err != nil {
		return none, err
	}
	created, err := c.host.createSandbox(args)
	if err != nil {
		return none, err
	}
	return created.info, nil
}

func sandboxGet(c *call, args abi.SandboxArgs) (none abi.NamedSandbox, _ error) {
	h, err := c.reachSandbox(rules.ReadSandboxes, args.Sandbox)
	if err != nil {
		return none, err
	}
	return h.info, nil
}

func lacksLabel(labels map[string]string, args abi.LabelArgs) bool {
	_, has := labels[args.Label]
	return !has && args.Label != ""
}

func sandboxList(c *call, args abi.LabelArgs) (abi.NamedSandboxes, error) {
	list := slices.DeleteFunc(c.host.Sandboxes(), func(s abi.NamedSandbox) bool { return lacksLabel(s.Labels, args) })
	return abi.NamedSandboxes{Sandboxes: list}, c.needs(rules.ReadSandboxes)
}

// discard is [abi.ExpiryDiscard].
func (h *Host) discard() {
	h.restore(h.origin)
	h.at(h.now+(24*time.Hour).Milliseconds(), func() bool { return !h.info.Running }, h.delete)
}

func sandboxUpdate(c *call, change abi.SandboxChange) (none abi.NamedSandbox, _ error) {
	h, err := c.reachSandbox(rules.ManageSandboxes, change.Sandbox)
	if err == nil && change.Restore != nil {
		err = h.restoreSnapshot(*change.Restore)
	}
	if err != nil {
		return none, err
	}
	if change.Network != nil {
		h.info.Network = describeNetwork(*change.Network)
	}
	labels := map[string]string{}
	maps.Copy(labels, h.info.Labels)
	for name, value := range change.Labels {
		if labels[name] = value; value == "" {
			delete(labels, name)
		}
	}
	h.info.Labels, h.info.OnExpiry = labels, cmp.Or(change.OnExpiry, h.info.OnExpiry)
	if h.info.Suspension = cmp.Or(change.Suspension, h.info.Suspension); change.Lifetime != nil {
		h.info.SuspendedAt = 0
	}
	switch {
	case h.info.SuspendedAt != 0:
		h.retain()
	case change.Lifetime != nil && *change.Lifetime > 0:
		h.expireAt(h.deadline(*change.Lifetime))
	case change.Lifetime != nil:
		h.expireAt(0)
	case change.Extend > 0 && h.info.ExpiresAt != 0:
		h.expireAt(h.info.ExpiresAt + change.Extend)
	}
	return h.info, nil
}

func sandboxStop(c *call, args abi.SandboxArgs) (none abi.NamedSandbox, _ error) {
	h, err := c.reachSandbox(rules.ManageSandboxes, args.Sandbox)
	if err != nil {
		return none, err
	}
	h.stop()
	h.suspend()
	return h.info, nil
}

// sandboxPause sets the status alone: scripted processes and timers go on.
func sandboxPause(c *call, args abi.SandboxArgs) (none abi.NamedSandbox, _ error) {
	h, err := c.reachSandbox(rules.ManageSandboxes, args.Sandbox)
	if err != nil {
		return none, err
	}
	h.info.Paused = h.info.Running
	h.suspend()
	return h.info, nil
}

func sandboxToken(c *call, args abi.SandboxArgs) (none abi.Token, _ error) {
	h, err := c.reachSandbox(rules.ManageSandboxes, args.Sandbox)
	if err != nil {
		return none, err
	}
	return abi.Token{Token: "sbt_TEST_" + h.info.ID}, nil
}

func sandboxDelete(c *call, args abi.SandboxArgs) (abi.None, error) {
	h, err := c.reachSandbox(rules.ManageSandboxes, args.Sandbox)
	if err == nil {
		h.delete()
	}
	return abi.None{}, err
}

func sandboxEnter(c *call, args abi.EnterArgs) (none abi.NamedSandbox, _ error) {
	h, err := c.reachSandbox(rules.EnterSandboxes, args.Sandbox)
	switch {
	case err != nil:
		return none, err
	case c.awaited > 0:
		return none, abi.Errorf(abi.CodeInvalid, "a task cannot enter a sandbox while another of its operations is pending")
	case args.Passive && !h.info.Running:
		return none, abi.Errorf(abi.CodeConflict, "the sandbox %s is stopped", h.info.ID)
	case args.Passive && h.info.Paused:
		return none, abi.Errorf(abi.CodeConflict, "the sandbox %s is paused", h.info.ID)
	}
	if err := h.endSuspension(); err != nil {
		return none, err
	}
	h.wake()
	c.leaveSandbox()
	c.host, c.node = h, h.attach(h.root, "task", nil)
	return h.info, nil
}
