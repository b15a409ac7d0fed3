package fleet

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/snapshot"
	"github.com/sandhost/sandhost/host/internal/stored"
)

// Kind tells sandboxes from snapshots, as each has names of its own.
type Kind string

// The kinds.
const (
	SandboxKind  Kind = "sandbox"
	SnapshotKind Kind = "snapshot"
)

// Ref is the id or name of a sandbox or snapshot. An id may be followed by a
// dot and any text, which is how a plugin names a thing that is in a sandbox.
type Ref struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	// Team is the one that asks, or "" for the operator. It has names of its own, and finds only its own ids.
	Team string `json:"team,omitempty"`
}

// Unreachable is a replica that a list leaves out.
type Unreachable struct {
	Replica int    `json:"replica"`
	Error   string `json:"error"`
}

// Peers is the other replicas, as far as a fleet needs them.
type Peers interface {
	// Claim refuses a name that another replica has, and keeps them all from taking it until release.
	Claim(Ref) (release func(), err error)
	// Demands adds up their [Fleet.Demands]. One that cannot be asked counts with what it last had.
	Demands(ctx context.Context, team string) map[string]Demand
	Sandboxes(context.Context) ([]Info, []Unreachable)
	Snapshots(context.Context) ([]snapshot.Info, []Unreachable)
}

// Owner returns what is left of the reference without the text after an id, and
// the replica that it names. That is -1 for a name, and for the id of a single server.
func (r Ref) Owner() (_ Ref, replica int) {
	id, replica := stored.ParseID(r.Name)
	if id == "" || strings.HasPrefix(id, stored.SandboxPrefix) != (r.Kind == SandboxKind) {
		return r, -1
	}
	return Ref{r.Kind, id, r.Team}, replica
}

// IsID reports whether text starts as an id does.
func IsID(text string) bool {
	id, _ := stored.ParseID(text)
	return id != ""
}

// TokenOwner reports whether a token has the form of a sandbox's, and returns the replica that it names, or -1.
func TokenOwner(token string) (replica int, ok bool) {
	rest, ok := strings.CutPrefix(token, tokenPrefix)
	return Marked(rest), ok
}

// Mark returns what goes before the random part of an id or credential, to name the replica that has it.
func Mark(replica *int) string {
	if replica == nil {
		return ""
	}
	return strconv.Itoa(*replica) + "-"
}

// Marked returns the replica whose [Mark] the text starts with, or -1.
func Marked(text string) int {
	number, _, found := strings.Cut(text, "-")
	if n, err := strconv.ParseUint(number, 10, 16); found && err == nil {
		return int(n)
	}
	return -1
}

func (f *Fleet) mark() string { return Mark(f.opts.Replica) }

// Has reports whether the sandbox or snapshot is this server's.
func (f *Fleet) Has(r Ref) bool {
	bare, _ := r.Owner()
	return slices.ContainsFunc([]string{r.Name, bare.Name}, func(name string) bool {
		if r.Kind == SnapshotKind {
			_, err := f.snapshots.Get(r.Team, name)
			return err == nil
		}
		_, err := f.lookUp(principal.Server().ActingFor(r.Team), name)
		return err == nil
	})
}

// Aliases returns the names and ids in use here that do not say which replica has them.
func (f *Fleet) Aliases() (aliases []Ref) {
	sandboxes, snapshots := stored.SandboxPrefix+f.mark(), stored.SnapshotPrefix+f.mark()
	add := func(kind Kind, team, id, name, marked string) {
		if !strings.HasPrefix(id, marked) {
			aliases = append(aliases, slices.Compact([]Ref{{kind, id, ""}, {kind, id, team}})...)
		}
		if name != "" {
			aliases = append(aliases, Ref{kind, name, team})
		}
	}
	for _, s := range f.snapshots.List() {
		add(SnapshotKind, s.Team, s.ID, s.Name, snapshots)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.sandboxes {
		if m.isNamed() {
			add(SandboxKind, m.Team, m.ID, m.Name, sandboxes)
		}
	}
	return aliases
}

func (f *Fleet) claim(ref Ref) (release func(), err error) {
	if ref.Name == "" || ref.Name == sandbox.DefaultID || f.peers == nil { // each replica has a default sandbox for each team
		return func() {}, nil
	}
	return f.peers.Claim(ref)
}

var errDraining = abi.Errorf(abi.CodeUnavailable, "the server is draining, and takes no new sandboxes; to copy a sandbox or snapshot that it has, export it and import it on another")

// Drain says whether new sandboxes are refused. Existing sandboxes still run and wake.
func (f *Fleet) Drain(on bool) { f.draining.Store(on) }

// Room returns how many more sandboxes the limits allow, and 0 while the disk is full.
func (f *Fleet) Room() int {
	if f.DiskFull() {
		return 0
	}
	limits := f.settings.Load().Sandboxes
	f.mu.Lock()
	defer f.mu.Unlock()
	return max(0, min(limits.Max-f.named, limits.MaxRunning-f.running))
}

// Busy reports whether any sandbox has a request in flight, or does more than wait.
func (f *Fleet) Busy() (used bool) {
	var runs []*run
	f.mu.Lock()
	for _, m := range f.sandboxes {
		if m.paused != nil { // waiting would not finish its work
			continue
		}
		if used = used || m.leases > 0; m.run != nil {
			runs = append(runs, m.run)
		}
	}
	f.mu.Unlock()
	return used || slices.ContainsFunc(runs, func(r *run) bool { return f.tenant.Working(r.Sandbox) })
}

// ListAll describes the named sandboxes that a caller sees, of every replica that answers, oldest first.
func (f *Fleet) ListAll(ctx context.Context, caller principal.Principal) (all []Info, missed []Unreachable) {
	if f.peers != nil {
		all, missed = f.peers.Sandboxes(ctx)
	}
	all = slices.DeleteFunc(append(f.List(), all...), func(i Info) bool { return !caller.Sees(i.Team) })
	slices.SortFunc(all, Info.compare)
	return all, missed
}

// ListAllSnapshots is [Fleet.ListAll] for snapshots.
func (f *Fleet) ListAllSnapshots(ctx context.Context, caller principal.Principal) (all []snapshot.Info, missed []Unreachable) {
	if f.peers != nil {
		all, missed = f.peers.Snapshots(ctx)
	}
	all = slices.DeleteFunc(append(f.ListSnapshots(), all...), func(i snapshot.Info) bool { return !caller.Sees(i.Team) })
	slices.SortFunc(all, snapshot.Info.Compare)
	return all, missed
}

// ListSnapshots describes this server's snapshots, each with what has become of its sandbox.
func (f *Fleet) ListSnapshots() []snapshot.Info {
	infos := f.snapshots.List()
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := range infos {
		if m := f.sandboxes[f.localID(infos[i].Sandbox)]; m != nil {
			infos[i].SandboxName = m.Name
		} else {
			infos[i].SandboxDeleted = infos[i].Sandbox != ""
		}
	}
	return infos
}
