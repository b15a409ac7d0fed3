package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// copyPatience is how long a server may work on a sandbox's files before it answers.
const copyPatience = time.Hour

var (
	namePattern   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)
	sandboxSuffix = regexp.MustCompile(`^(.*//.+)/sandboxes/([^/]+)$`)
)

// CheckName refuses what cannot be the id or name of a sandbox or snapshot, and could change a URL's meaning.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%.200q is not an id or a name, which has up to 128 letters, digits and . _ -, and starts with a letter or digit", name)
	}
	return nil
}

// SplitURL parts a sandbox's base URL into the server's and the sandbox, which is "" for the default one.
func SplitURL(address string) (server, sandbox string) {
	address = strings.TrimRight(address, "/")
	if m := sandboxSuffix.FindStringSubmatch(address); m != nil {
		return m[1], m[2]
	}
	return address, ""
}

// NewSandbox is what a sandbox is created or forked with. The server reads the sizes and durations.
type NewSandbox struct {
	Name      string            `json:"name,omitempty"`
	Template  string            `json:"template,omitempty"`
	Image     string            `json:"image,omitempty"`
	Snapshot  string            `json:"snapshot,omitempty"`
	Workspace string            `json:"workspace,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	Limits    struct {
		Memory    string   `json:"memory,omitempty"`
		Disk      string   `json:"disk,omitempty"`
		CPU       *float64 `json:"cpu,omitempty"`
		Processes *int     `json:"processes,omitempty"`
	} `json:"limits,omitzero"`
	Network  Network `json:"network,omitzero"`
	Lifetime string  `json:"lifetime,omitempty"`
	OnExpiry string  `json:"on_expiry,omitempty"`
	IdleStop string  `json:"idle_stop,omitempty"`
	// Memory is false to leave out running processes.
	Memory *bool `json:"memory,omitempty"`
}

// Rollback is what a sandbox is rolled back with.
type Rollback struct {
	Snapshot string `json:"snapshot"`
	Memory   *bool  `json:"memory,omitempty"`
}

// Network is what a sandbox may reach.
type Network struct {
	Mode  string   `json:"mode,omitempty"`
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`
}

// NewSnapshot is what a snapshot is made with.
type NewSnapshot struct {
	Memory   *bool             `json:"memory,omitempty"`
	Lifetime string            `json:"lifetime,omitempty"`
	Name     string            `json:"name,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
}

// Format is how a [Fleet] prints the outcome.
type Format int

const (
	// Table is for people.
	Table Format = iota
	// JSON is the data of each reply as the server sent it, on one line.
	JSON
	// Quiet is only ids, one a line.
	Quiet
)

// Fleet manages a server's sandboxes and snapshots, and prints the outcome.
type Fleet struct {
	*Client
	Format Format
}

// view is the data of a reply, decoded for printing.
type view interface {
	// table is the text in the format [Table].
	table() string
	// ids are the lines in the format [Quiet].
	ids() []string
}

// route returns the route of a sandbox or snapshot, or one below it.
func route(kind, name, below string) (string, error) {
	return "/v1/" + kind + "/" + name + below, CheckName(name)
}

// manage makes a request, and prints its data as out, which must be a pointer.
func (f Fleet) manage(ctx context.Context, method, route string, query url.Values, in any, out view) error {
	var data json.RawMessage
	if _, err := f.request(ctx, method, f.endpoint(route, query), copyPatience, in, &data); err != nil {
		return err
	}
	return f.print(data, out)
}

// manageOne is [Fleet.manage] for one sandbox or snapshot.
func (f Fleet) manageOne(ctx context.Context, method, kind, name, below string, in any, out view) error {
	path, err := route(kind, name, below)
	if err != nil {
		return err
	}
	return f.manage(ctx, method, path, nil, in, out)
}

// list prints the sandboxes or snapshots that the selector picks.
func (f Fleet) list(ctx context.Context, kind string, selector Selector, out view) error {
	var data json.RawMessage
	if _, err := f.request(ctx, http.MethodGet, f.endpoint("/v1/"+kind, nil), copyPatience, nil, &data); err != nil {
		return err
	}
	picked, err := selector.filter(data, kind)
	if err != nil {
		return fmt.Errorf("%s does not answer as Sandhost does: %w", f.base, err)
	}
	if err := f.print(picked, out); err != nil {
		return err
	}
	return incomplete(data)
}

// print decodes data into out, and prints it in the chosen format.
func (f Fleet) print(data json.RawMessage, out view) error {
	if err := json.Unmarshal(data, out); err != nil {
		return fmt.Errorf("%s does not answer as Sandhost does: %w", f.base, err)
	}
	var text strings.Builder
	switch f.Format {
	case Table:
		text.WriteString(out.table())
	case JSON:
		text.WriteString(string(data) + "\n")
	case Quiet:
		for _, id := range out.ids() {
			text.WriteString(OneLine(id) + "\n")
		}
	}
	_, err := f.std.Out.WriteString(text.String())
	return err
}

// incomplete fails for a list that lacks a replica's part, so that no script takes it for the whole.
func incomplete(data json.RawMessage) (err error) {
	var list struct {
		Unreachable []struct {
			Replica int
			Error   string
		}
	}
	_ = json.Unmarshal(data, &list) // it has been decoded before
	for _, missed := range list.Unreachable {
		err = errors.Join(err, fmt.Errorf("the list leaves out replica %d, which cannot be reached: %q", missed.Replica, missed.Error))
	}
	return err
}

// Create creates a sandbox.
func (f Fleet) Create(ctx context.Context, in NewSandbox) error {
	return f.manage(ctx, http.MethodPost, "/v1/sandboxes", nil, in, &sandboxInfo{})
}

// Fork creates a sandbox with another's files and settings.
func (f Fleet) Fork(ctx context.Context, name string, in NewSandbox) error {
	return f.manageOne(ctx, http.MethodPost, "sandboxes", name, "/fork", in, &sandboxInfo{})
}

// Rollback replaces a sandbox's files and processes with a snapshot's.
func (f Fleet) Rollback(ctx context.Context, name string, in Rollback) error {
	return f.manageOne(ctx, http.MethodPost, "sandboxes", name, "/rollback", in, &sandboxInfo{})
}

// List lists the named sandboxes that the selector picks.
func (f Fleet) List(ctx context.Context, selector Selector) error {
	return f.list(ctx, "sandboxes", selector, &sandboxList{})
}

// Get describes a sandbox.
func (f Fleet) Get(ctx context.Context, name string) error {
	return f.manageOne(ctx, http.MethodGet, "sandboxes", name, "", nil, &sandboxInfo{})
}

// Extend adds to a sandbox's lifetime.
func (f Fleet) Extend(ctx context.Context, name, lifetime string) error {
	return f.manageOne(ctx, http.MethodPost, "sandboxes", name, "/extend", NewSandbox{Lifetime: lifetime}, &sandboxInfo{})
}

// Stop ends a sandbox's processes.
func (f Fleet) Stop(ctx context.Context, name string) error {
	return f.manageOne(ctx, http.MethodPost, "sandboxes", name, "/stop", struct{}{}, &confirmation{"Stopped " + name})
}

// Pause halts a sandbox until its next request.
func (f Fleet) Pause(ctx context.Context, name string) error {
	return f.manageOne(ctx, http.MethodPost, "sandboxes", name, "/pause", struct{}{}, &pauseOutcome{name: name})
}

// Delete deletes a sandbox.
func (f Fleet) Delete(ctx context.Context, name string) error {
	return f.manageOne(ctx, http.MethodDelete, "sandboxes", name, "", nil, &confirmation{"Deleted " + name})
}

// Changes lists up to limit files that differ from a snapshot, or with "" from the sandbox's latest.
func (f Fleet) Changes(ctx context.Context, name, since string, limit int) error {
	path, err := route("sandboxes", name, "/changes")
	if err != nil {
		return err
	}
	query := url.Values{"limit": {strconv.Itoa(limit)}}
	if since != "" {
		query.Set("since", since)
	}
	var list changeList
	if err = f.manage(ctx, http.MethodGet, path, query, nil, &list); err == nil && list.Truncated && f.Format != JSON {
		f.note("there are more changes than these %d", len(list.Changes))
	}
	return err
}

// Snapshot keeps a sandbox's files.
func (f Fleet) Snapshot(ctx context.Context, sandbox string, in NewSnapshot) error {
	return f.manageOne(ctx, http.MethodPost, "sandboxes", sandbox, "/snapshot", in, &snapshotInfo{})
}

// ListSnapshots lists the snapshots that the selector picks.
func (f Fleet) ListSnapshots(ctx context.Context, selector Selector) error {
	return f.list(ctx, "snapshots", selector, &snapshotList{})
}

// GetSnapshot describes a snapshot.
func (f Fleet) GetSnapshot(ctx context.Context, name string) error {
	return f.manageOne(ctx, http.MethodGet, "snapshots", name, "", nil, &snapshotInfo{})
}

// DeleteSnapshot deletes a snapshot.
func (f Fleet) DeleteSnapshot(ctx context.Context, name string) error {
	return f.manageOne(ctx, http.MethodDelete, "snapshots", name, "", nil, &confirmation{"Deleted " + name})
}
