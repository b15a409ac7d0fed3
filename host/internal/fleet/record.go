package fleet

import (
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	sandboxFile = "sandbox.json"
	storeDir    = "store"
)

// record is what lasts of a sandbox, beside its files.
type record struct {
	// Format is the version in which it is stored. It is 0 until then.
	Format int    `json:"format"`
	ID     string `json:"id"`
	Name   string `json:"name,omitempty"`
	// Team is the owner, and empty for the operator.
	Team string `json:"team,omitempty"`
	// Template is "" for a sandbox that has the settings of the [sandbox] table.
	Template  string `json:"template"`
	Isolation string `json:"isolation"`
	TokenHash string `json:"token_sha256"`
	// Base is the snapshot below its own files.
	Base      string `json:"base,omitempty"`
	Workspace string `json:"workspace"`
	// Rooted says that its files lie over a system of its own: its image, or else its template's rootfs.
	Rooted bool `json:"rooted,omitempty"`
	// Image is the id of its image, and ImageName what that was asked for as.
	Image     string `json:"image,omitempty"`
	ImageName string `json:"image_name,omitempty"`
	// ImageTeam has that image, unless it is the operator's, as that of a template is.
	ImageTeam string `json:"image_team,omitempty"`
	// Env, Limits, Network and IdleStop are what its caller asked for, beyond the template.
	Env       map[string]string `json:"env,omitempty"`
	Limits    config.Resources  `json:"limits"`
	Network   *config.Network   `json:"network,omitempty"`
	IdleStop  *config.Duration  `json:"idle_stop,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	CreatedAt time.Time         `json:"created_at"`
	ExpiresAt time.Time         `json:"expires_at,omitzero"`
	OnExpiry  string            `json:"on_expiry,omitempty"`
	// Lifetime is the latest that it was given, which a fork gets too.
	Lifetime config.Duration `json:"lifetime,omitempty"`
	// SuspendedAt is set while the Suspension is in force.
	Suspension  *Suspension `json:"suspension,omitempty"`
	SuspendedAt time.Time   `json:"suspended_at,omitzero"`
	Ports       *PortAccess `json:"ports,omitempty"`
	// Sampled has its usage measured at intervals.
	Sampled bool `json:"sampled,omitempty"`
	// Discarded says that its files were dropped. Nothing wakes it until it gets a new lifetime or a snapshot's files.
	Discarded bool `json:"discarded,omitempty"`
	// Restores counts the times that its store was replaced; see [Fleet.finishRestore].
	Restores int `json:"restores,omitempty"`

	// wantedImage names, in a record that is only planned, an image that is yet to be found.
	wantedImage string

	traits
}

// format returns the lowest version that describes the record. An older server refuses a
// higher one, where it would drop a team, the owners of files, or a deny list.
func (r *record) format() int {
	if r.Team != "" || r.ImageTeam != "" {
		return stored.TeamFormat
	}
	return stored.FormatFor(r.Rooted || r.Network != nil && len(r.Network.Deny) > 0)
}

// write stores a record, and sets its format.
func (f *Fleet) write(r *record) error {
	r.Format = r.format()
	if f.settings.Load().levelOf(r).Memory { // an older server would run it at another level, and leave its saved memory stale
		r.Format = max(r.Format, stored.TeamFormat)
	}
	return stored.Write(f.paths.sandbox(r.ID, sandboxFile), r)
}

// traits is the part of a record that only sandbox.toml can give, and that is never stored.
type traits struct {
	// builtin says that requests cannot change or delete the sandbox. It is in no list, and counts towards no limit.
	builtin bool
	// hostname replaces the id as the machine's name.
	hostname string
	// hostFolder is a folder of the host that is the workspace. With ownsHostFolder it
	// is the server's own folder and not the operator's, and counts towards the disk limit.
	hostFolder     string
	ownsHostFolder bool
	// project names a subfolder for what plugins keep. With forgetsPlugins they keep nothing on disk.
	project        string
	forgetsPlugins bool
	// storeFolder, if set, is the subfolder that has its store.
	storeFolder string
	// warming says that it runs its template's warm command. It has no stored record, is in no list, and counts only as running.
	warming bool
	// bare says that it is a step of a build, into whose files the server must put nothing.
	bare bool
}

// paths is the folder that has a folder for each sandbox.
type paths string

func (p paths) sandbox(id string, below ...string) string {
	return filepath.Join(append([]string{string(p), id}, below...)...)
}

func (p paths) store(r *record) string { return p.sandbox(r.ID, r.storeFolder, storeDir) }

// files returns a sandbox's upper layer.
func (p paths) files(r *record) string { return filepath.Join(p.store(r), runtimes.FilesDir) }

// load reads the records of the sandboxes that the fleet does not have yet.
func (f *Fleet) load() error {
	ids, err := stored.IDs(string(f.paths))
	for _, id := range ids {
		if f.sandboxes[id] == nil {
			err = errors.Join(err, f.loadSandbox(id))
		}
	}
	return err
}

func (f *Fleet) loadSandbox(id string) error {
	m := &member{listed: true}
	if err := stored.Read(f.paths.sandbox(id, sandboxFile), id, &m.record); errors.Is(err, fs.ErrNotExist) {
		f.discard(f.paths.sandbox(id))
		return nil
	} else if err != nil {
		return err
	}
	f.add(m)
	f.clearDrafts(&m.record)
	if err := f.finishRestore(m); err != nil {
		f.opts.Log.Warn("a restore could not be finished; starting the sandbox tries again", "sandbox", id, "error", err)
	}
	return errors.Join(f.loadMemory(m), f.retain(&m.record))
}

// retain keeps a sandbox's snapshot and image from being removed, until [Fleet.forgetLocked].
func (f *Fleet) retain(r *record) error {
	return errors.Join(f.snapshots.Retain(r.Base, f.paths.sandbox(r.ID)), f.Images(r.ImageTeam).Retain(r.Image))
}
