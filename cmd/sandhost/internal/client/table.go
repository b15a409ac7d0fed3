package client

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

// table aligns rows. Cells hold what users and sandboxes chose, so each is made one line.
func table(rows [][]string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(OneLine(cell), "-")
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // a Builder takes all
	return text.String()
}

// withoutEmpty drops each of the columns with these headings that has no value in any row.
func withoutEmpty(rows [][]string, headings ...string) [][]string {
	for _, heading := range headings {
		column := slices.Index(rows[0], heading)
		if slices.ContainsFunc(rows[1:], func(row []string) bool { return row[column] != "" }) {
			continue
		}
		for i, row := range rows {
			rows[i] = slices.Delete(row, column, column+1)
		}
	}
	return rows
}

// sheet is a table of names and values, without those that have no value.
func sheet(rows [][]string) string {
	return table(slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// sizeIfAny is empty for 0, which leaves its row or column out.
func sizeIfAny(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return size(bytes)
}

func moment(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

func labelRows(labels map[string]string) (rows [][]string) {
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		rows = append(rows, []string{"Label", name + "=" + labels[name]})
	}
	return rows
}

// confirmation says that a stop or a delete is done, whatever the reply holds.
type confirmation struct{ text string }

func (confirmation) ids() []string   { return nil }
func (c confirmation) table() string { return c.text + "\n" }

// pauseOutcome says what a pause has done, which is nothing to a stopped sandbox.
type pauseOutcome struct {
	name   string
	Status string `json:"status"`
}

func (pauseOutcome) ids() []string { return nil }

func (p pauseOutcome) table() string {
	if p.Status == "stopped" {
		return p.name + " is stopped, so there is nothing to pause\n"
	}
	return "Paused " + p.name + "\n"
}

type sandboxInfo struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	Team      string `json:"team"`
	Status    string `json:"status"`
	Hint      string `json:"hint"`
	BaseURL   string `json:"base_url"`
	Token     string `json:"token"`
	Template  string `json:"template"`
	Image     string `json:"image"`
	Isolation string `json:"isolation"`
	Workspace string `json:"workspace"`
	Snapshot  string `json:"snapshot"`
	Limits    struct {
		Memory    int64   `json:"memory"`
		Disk      int64   `json:"disk"`
		CPU       float64 `json:"cpu"`
		Processes int     `json:"processes"`
	} `json:"limits"`
	Unenforced  map[string]string `json:"unenforced"`
	Lacks       []string          `json:"lacks"`
	Network     Network           `json:"network"`
	Labels      map[string]string `json:"labels"`
	IdleStop    float64           `json:"idle_stop"`
	CreatedAt   time.Time         `json:"created_at"`
	ExpiresAt   time.Time         `json:"expires_at"`
	OnExpiry    string            `json:"on_expiry"`
	MemoryBytes int64             `json:"memory_bytes"`
}

// limits lists those that are set, and marks those that do not hold.
func (s sandboxInfo) limits() string {
	var parts []string
	add := func(name string, set bool, value string) {
		if _, unenforced := s.Unenforced[name]; unenforced {
			value += " (not enforced)"
		}
		if set {
			parts = append(parts, name+" "+value)
		}
	}
	add("memory", s.Limits.Memory > 0, size(s.Limits.Memory))
	add("cpu", s.Limits.CPU > 0, strconv.FormatFloat(s.Limits.CPU, 'f', -1, 64))
	add("processes", s.Limits.Processes > 0, strconv.Itoa(s.Limits.Processes))
	add("disk", s.Limits.Disk > 0, size(s.Limits.Disk))
	return cmp.Or(strings.Join(parts, ", "), "none")
}

func (s sandboxInfo) ids() []string { return []string{s.ID} }

func (s sandboxInfo) table() string {
	expires, idle := "never", "never"
	if !s.ExpiresAt.IsZero() {
		expires = moment(s.ExpiresAt) + ", then " + cmp.Or(s.OnExpiry, "delete")
	}
	if s.IdleStop > 0 {
		idle = "after " + time.Duration(s.IdleStop*float64(time.Second)).String()
	}
	rows := [][]string{
		{"ID", s.ID}, {"Name", s.Name}, {"Team", s.Team}, {"Base URL", s.BaseURL}, {"Token", s.Token}, {"Status", s.Status}, {"Hint", s.Hint},
		{"Saved memory", sizeIfAny(s.MemoryBytes)}, {"Template", s.Template},
		{"Image", s.Image}, {"Snapshot", s.Snapshot}, {"Isolation", s.Isolation}, {"Workspace", s.Workspace}, {"Limits", s.limits()},
	}
	for _, name := range slices.Sorted(maps.Keys(s.Unenforced)) {
		rows = append(rows, []string{"Not enforced", name + ": " + s.Unenforced[name]})
	}
	for _, lack := range s.Lacks {
		rows = append(rows, []string{"Lacks", lack})
	}
	return sheet(slices.Concat(rows, [][]string{
		{"Network", s.Network.Mode}, {"Allowed", strings.Join(s.Network.Allow, ", ")}, {"Denied", strings.Join(s.Network.Deny, ", ")},
		{"Created", moment(s.CreatedAt)}, {"Expires", expires}, {"Idle stop", idle},
	}, labelRows(s.Labels)))
}

type sandboxList struct {
	Sandboxes []sandboxInfo `json:"sandboxes"`
}

func (l sandboxList) ids() (ids []string) {
	for _, s := range l.Sandboxes {
		ids = append(ids, s.ID)
	}
	return ids
}

func (l sandboxList) table() string {
	rows := [][]string{{"ID", "NAME", "STATUS", "TEMPLATE", "NETWORK", "EXPIRES", "LIMITS", "TEAM"}}
	for _, s := range l.Sandboxes {
		expires := "never"
		if !s.ExpiresAt.IsZero() {
			expires = moment(s.ExpiresAt)
		}
		rows = append(rows, []string{s.ID, s.Name, s.Status, s.Template, s.Network.Mode, expires, s.limits(), s.Team})
	}
	return table(withoutEmpty(rows, "TEAM"))
}

type snapshotInfo struct {
	ID          string            `json:"id"`
	Name        string            `json:"name"`
	Team        string            `json:"team"`
	Sandbox     string            `json:"sandbox"`
	Template    string            `json:"template"`
	Image       string            `json:"image"`
	Bytes       int64             `json:"bytes"`
	MemoryBytes int64             `json:"memory_bytes"`
	Labels      map[string]string `json:"labels"`
	CreatedAt   time.Time         `json:"created_at"`
}

func (s snapshotInfo) ids() []string { return []string{s.ID} }

func (s snapshotInfo) table() string {
	return sheet(append([][]string{
		{"ID", s.ID}, {"Name", s.Name}, {"Team", s.Team}, {"Sandbox", s.Sandbox}, {"Template", s.Template}, {"Image", s.Image},
		{"Size", size(s.Bytes)}, {"Memory", sizeIfAny(s.MemoryBytes)}, {"Created", moment(s.CreatedAt)},
	}, labelRows(s.Labels)...))
}

type snapshotList struct {
	Snapshots []snapshotInfo `json:"snapshots"`
}

func (l snapshotList) ids() (ids []string) {
	for _, s := range l.Snapshots {
		ids = append(ids, s.ID)
	}
	return ids
}

func (l snapshotList) table() string {
	rows := [][]string{{"ID", "NAME", "SANDBOX", "TEMPLATE", "SIZE", "CREATED", "IMAGE", "TEAM", "MEMORY"}}
	for _, s := range l.Snapshots {
		rows = append(rows, []string{s.ID, s.Name, s.Sandbox, s.Template, size(s.Bytes), moment(s.CreatedAt), s.Image, s.Team, sizeIfAny(s.MemoryBytes)})
	}
	return table(withoutEmpty(rows, "IMAGE", "TEAM", "MEMORY"))
}

type changeList struct {
	Changes []struct {
		Path string `json:"path"`
		Kind string `json:"kind"`
		Type string `json:"type"`
		Size int64  `json:"size"`
	} `json:"changes"`
	Truncated bool `json:"truncated"`
}

func (l changeList) ids() (ids []string) {
	for _, c := range l.Changes {
		ids = append(ids, c.Path)
	}
	return ids
}

func (l changeList) table() string {
	rows := [][]string{{"CHANGE", "TYPE", "SIZE", "PATH"}}
	for _, c := range l.Changes {
		bytes := ""
		if c.Type == "file" && c.Kind != "deleted" {
			bytes = size(c.Size)
		}
		rows = append(rows, []string{c.Kind, c.Type, bytes, c.Path})
	}
	return table(rows)
}
