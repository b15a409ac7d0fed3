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
}

// Network is what a sandbox may reach.
type Network struct {
	Mode  string   `json:"mode,omitempty"`
	Allow []string `json:"allow,omitempty"`
}

// NewSnapshot is what a snapshot is made with.
type NewSnapshot struct {
	Name   string            `json:"name,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
}

// Fleet manages a server's sandboxes and snapshots, and prints the outcome.
type Fleet struct {
	*Client
	// JSON prints the data of each reply as the server sent it.
	JSON bool
}

// route returns the route of a sandbox or snapshot, or one below it.
func route(kind, name, below string) (string, error) {
	return "/v1/" + kind + "/" + name + below, CheckName(name)
}

// manage makes a request, and prints its data with show.
func manage[T any](ctx context.Context, f Fleet, method, route string, query url.Values, in any, show func(T) string) error {
	var data json.RawMessage
	if _, err := f.request(ctx, method, f.endpoint(route, query), copyPatience, in, &data); err != nil {
		return err
	}
	return present(f, data, show)
}

// manageOne is [manage] for one sandbox or snapshot.
func manageOne[T any](ctx context.Context, f Fleet, method, kind, name, below string, in any, show func(T) string) error {
	path, err := route(kind, name, below)
	if err != nil {
		return err
	}
	return manage(ctx, f, method, path, nil, in, show)
}

func present[T any](f Fleet, data json.RawMessage, show func(T) string) error {
	var value T
	if err := json.Unmarshal(data, &value); err != nil {
		return fmt.Errorf("%s does not answer as Sandhost does: %w", f.base, err)
	}
	text := string(data) + "\n"
	if !f.JSON {
		text = show(value)
	}
	if _, err := f.std.Out.WriteString(text); err != nil {
		return err
	}
	return incomplete(data)
}

// incomplete fails for a list that lacks a replica's part, so that no script takes it for the whole.
func incomplete(data json.RawMessage) (err error) {
	var list struct {
		Unreachable []struct {
			Replica int
			Error   string
		}
	}
	_ = json.Unmarshal(data, &list) // other replies have no such field
	for _, missed := range list.Unreachable {
		err = errors.Join(err, fmt.Errorf("the list leaves out replica %d, which cannot be reached: %q", missed.Replica, missed.Error))
	}
	return err
}

// Create creates a sandbox.
func (f Fleet) Create(ctx context.Context, in NewSandbox) error {
	return manage(ctx, f, http.MethodPost, "/v1/sandboxes", nil, in, sandboxInfo.sheet)
}

// Fork creates a sandbox with another's files and settings.
func (f Fleet) Fork(ctx context.Context, name string, in NewSandbox) error {
	return manageOne(ctx, f, http.MethodPost, "sandboxes", name, "/fork", in, sandboxInfo.sheet)
}

// List lists the named sandboxes.
func (f Fleet) List(ctx context.Context) error {
	return manage(ctx, f, http.MethodGet, "/v1/sandboxes", nil, nil, sandboxList.table)
}

// Get describes a sandbox.
func (f Fleet) Get(ctx context.Context, name string) error {
	return manageOne(ctx, f, http.MethodGet, "sandboxes", name, "", nil, sandboxInfo.sheet)
}

// Extend adds to a sandbox's lifetime.
func (f Fleet) Extend(ctx context.Context, name, lifetime string) error {
	return manageOne(ctx, f, http.MethodPost, "sandboxes", name, "/extend", NewSandbox{Lifetime: lifetime}, sandboxInfo.sheet)
}

// Stop ends a sandbox's processes.
func (f Fleet) Stop(ctx context.Context, name string) error {
	return manageOne(ctx, f, http.MethodPost, "sandboxes", name, "/stop", struct{}{}, func(sandboxInfo) string { return "Stopped " + name + "\n" })
}

// Delete deletes a sandbox.
func (f Fleet) Delete(ctx context.Context, name string) error {
	return manageOne(ctx, f, http.MethodDelete, "sandboxes", name, "", nil, func(struct{}) string { return "Deleted " + name + "\n" })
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
	return manage(ctx, f, http.MethodGet, path, query, nil, func(list changeList) string {
		if list.Truncated {
			f.note("there are more changes than these %d", len(list.Changes))
		}
		return list.table()
	})
}

// Snapshot keeps a sandbox's files.
func (f Fleet) Snapshot(ctx context.Context, sandbox string, in NewSnapshot) error {
	return manageOne(ctx, f, http.MethodPost, "sandboxes", sandbox, "/snapshot", in, snapshotInfo.sheet)
}

// ListSnapshots lists the snapshots.
func (f Fleet) ListSnapshots(ctx context.Context) error {
	return manage(ctx, f, http.MethodGet, "/v1/snapshots", nil, nil, snapshotList.table)
}

// DeleteSnapshot deletes a snapshot.
func (f Fleet) DeleteSnapshot(ctx context.Context, name string) error {
	return manageOne(ctx, f, http.MethodDelete, "snapshots", name, "", nil, func(struct{}) string { return "Deleted " + name + "\n" })
}
