package namespace

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
	"github.com/sandhost/sandhost/workspace"
)

// systemFolders are what a sandbox without a root filesystem sees of the host.
var systemFolders = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix/store",
	"/var/lib/dpkg", "/var/cache/fontconfig",
}

// systemMounts returns what the sandbox sees from the start.
func systemMounts(opts Options) []runtimes.Mount {
	mounts := []runtimes.Mount{
		{Path: processors, Source: processors},
		{Path: "/etc/hostname", Text: opts.Hostname + "\n"},
	}
	if opts.Shared != "" {
		mounts = append(mounts, runtimes.Mount{Path: opts.Workspace, Source: opts.Shared, Writable: true})
	}
	if resolver, err := filepath.EvalSymlinks("/etc/resolv.conf"); err == nil && opts.Port == 0 {
		if opts.RootFS == "" {
			mounts = append(mounts, runtimes.Mount{Path: resolver, Source: resolver})
		} else {
			mounts = append(mounts, runtimes.Mount{Path: "/etc/resolv.conf", Source: resolver})
		}
	}
	hosts := []byte("127.0.0.1 localhost\n::1 localhost\n")
	if own, err := os.ReadFile("/etc/hosts"); err == nil && opts.Port == 0 {
		hosts = own
	}
	mounts = append(mounts, runtimes.Mount{Path: "/etc/hosts", Text: fmt.Sprintf("%s\n127.0.0.1 %s\n", hosts, opts.Hostname)})
	if opts.RootFS != "" {
		return mounts
	}
	for _, folder := range systemFolders {
		if target, err := os.Readlink(folder); err == nil {
			mounts = append(mounts, runtimes.Mount{Path: folder, Link: target})
		} else {
			mounts = append(mounts, runtimes.Mount{Path: folder, Source: folder})
		}
	}
	return append(mounts,
		runtimes.Mount{Path: "/etc/group", Text: fmt.Sprintf("root:x:0:\nuser:x:%d:\nnogroup:x:65534:\n", userID)},
		runtimes.Mount{Path: "/etc/passwd", Text: fmt.Sprintf(
			"root:x:0:0::/root:/bin/sh\nuser:x:%d:%[1]d::%s:/bin/bash\nnobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n", userID, opts.Home)},
	)
}

// view records what a sandbox has been shown.
type view struct {
	hidden []string
	// placed holds the mounts that were made, and asked each that was asked for.
	placed map[string]runtimes.Mount
	asked  map[runtimes.Mount]bool
}

// cover returns the nearest mount above a path.
func (v *view) cover(name string) (runtimes.Mount, bool) {
	for name != "/" {
		name = path.Dir(name)
		if m, ok := v.placed[name]; ok {
			return m, true
		}
	}
	return runtimes.Mount{}, false
}

// realHidden returns the real paths of the hidden files that exist.
func (v *view) realHidden() (paths []string) {
	for _, name := range v.hidden {
		if resolved, err := filepath.EvalSymlinks(name); err == nil {
			paths = append(paths, resolved)
		}
	}
	return paths
}

// masksFor returns the mounts that hide what must not be seen through m.
func masksFor(m runtimes.Mount, realHidden []string) (masks []runtimes.Mount) {
	if m.Source == "" {
		return nil
	}
	source, err := filepath.EvalSymlinks(m.Source)
	for _, hidden := range realHidden {
		if err != nil || hidden == source || !workspace.Contains(source, hidden) {
			continue
		}
		if info, err := os.Stat(hidden); err == nil {
			masks = append(masks, runtimes.Mount{Path: path.Join(m.Path, strings.TrimPrefix(hidden, source)), Sealed: !info.IsDir()})
		}
	}
	return masks
}

// plan returns what must be mounted, outermost first, for the sandbox to see
// wanted. Of them, those that hide something must not be skipped.
func (v *view) plan(wanted []runtimes.Mount) (plan []runtimes.Mount, vital map[string]bool) {
	var all []runtimes.Mount
	vital = map[string]bool{}
	hidden := sync.OnceValue(v.realHidden)
	for _, m := range wanted {
		if v.asked[m] {
			continue
		} else if _, err := os.Stat(m.Source); m.Source != "" && err != nil {
			continue // it is asked for again
		}
		v.asked[m] = true
		masks := masksFor(m, hidden())
		if len(masks) > 0 && len(v.placed) > 0 {
			continue // a running sandbox could look in before the mask is on
		}
		all = append(all, m)
		for _, mask := range masks {
			all, vital[mask.Path] = append(all, mask), true
		}
	}
	slices.SortStableFunc(all, func(a, b runtimes.Mount) int { return strings.Count(a.Path, "/") - strings.Count(b.Path, "/") })
	for _, m := range all {
		cover, covered := v.cover(m.Path)
		if _, taken := v.placed[m.Path]; taken || covered && shows(cover, m) {
			continue
		}
		// A folder that is a mount point cannot be renamed, to have another take its place.
		var pins []runtimes.Mount
		for dir := path.Dir(m.Path); cover.Writable && dir != cover.Path; dir = path.Dir(dir) {
			pins = append(pins, runtimes.Mount{Path: dir, Source: path.Join(cover.Source, strings.TrimPrefix(dir, cover.Path)), Writable: true})
		}
		slices.Reverse(pins)
		for _, m := range append(pins, m) {
			plan, v.placed[m.Path] = append(plan, m), m
		}
	}
	return plan, vital
}

// shows reports whether the mount above m already gives what m would.
func shows(cover, m runtimes.Mount) bool {
	switch {
	case m.Source != "" && cover.Writable:
		return true // and it must not be opened on the host, by a path that the sandbox can change
	case m.Source != "":
		return !m.Writable && m.Source == m.Path && (cover.Source == cover.Path || cover.Link != "")
	case m.Text == "" && m.Link == "":
		return cover.Source == "" && cover.Link == ""
	}
	return false
}

// show adds mounts to the running sandbox. What a sandbox has put in the way of
// one is its own loss, but it does not run with anything in sight that is hidden.
func (s *Sandbox) show(wanted []runtimes.Mount) error {
	s.viewMu.Lock()
	defer s.viewMu.Unlock()
	plan, vital := s.view.plan(wanted)
	if len(plan) == 0 {
		return nil
	}
	var specs []treeSpec
	for _, m := range plan {
		if m.Source != "" {
			specs = append(specs, treeSpec{Path: m.Source, Writable: m.Writable, Own: m.Writable})
		}
	}
	trees, err := s.host.openTrees(specs)
	var request pid1.Request
	var files []int
	defer func() { wire.Close(files...) }()
	for _, m := range plan {
		if m.Source != "" && len(trees) > 0 {
			t := trees[0]
			if trees = trees[1:]; t.err != nil {
				if delete(s.view.placed, m.Path); m.Writable {
					err = errors.Join(err, t.err)
				}
				continue
			}
			files = append(files, t.fd)
		}
		request.Mounts = append(request.Mounts, pid1.Mount(m))
	}
	var reply pid1.Reply
	if err == nil {
		reply, _, err = s.init.call(request, files...)
	}
	for name, reason := range reply.Skipped {
		if vital[name] || s.view.placed[name].Writable {
			err = errors.Join(err, fmt.Errorf("mounting %s: %s", name, reason))
		}
		delete(s.view.placed, name)
	}
	if err != nil {
		s.init.kill()
	}
	return err
}

// mountPoints lists where the sandbox sees what is not its own, but for its workspace.
func (s *Sandbox) mountPoints() []string {
	s.viewMu.Lock()
	defer s.viewMu.Unlock()
	points := maps.Clone(s.view.placed)
	maps.DeleteFunc(points, func(_ string, m runtimes.Mount) bool { return m.Writable })
	return append(slices.Collect(maps.Keys(points)), MountPoints(nil)...)
}
