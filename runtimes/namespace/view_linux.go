package namespace

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/workspace"
)

// view records what a sandbox has been shown.
type view struct {
	hidden []string
	// private is nil where the kernel itself keeps sandboxes out of the server's files.
	private *privateFiles
	// placed holds the mounts that were made. asked holds every mount that was requested, masks included.
	placed map[string]runtimes.Mount
	asked  map[runtimes.Mount]bool
	// again lists the mounts that were forgotten, and are to be made again.
	again []runtimes.Mount
	// named holds the path of each folder or file of the host that was asked for.
	named map[string]bool
	// sources has the real path on the host of each placed mount that has a source.
	sources map[string]string
	mirrors map[string]*mirror
	// loose holds the mounts whose mount point is a file of the host. Linux drops such a
	// mount when the host replaces the file. The value is true for a mask.
	loose map[string]bool
}

func newView(hidden []string, private *privateFiles) view {
	return view{
		hidden: hidden, private: private, placed: map[string]runtimes.Mount{}, asked: map[runtimes.Mount]bool{},
		mirrors: map[string]*mirror{}, loose: map[string]bool{},
	}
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

// masksFor returns the masks for the hidden and private files under a placed
// mount, except the masks that were already requested.
func (v *view) masksFor(m runtimes.Mount, realHidden []string) (masks []runtimes.Mount) {
	source := v.sources[m.Path]
	if m.Source == "" || source == "" {
		return nil
	}
	for _, hidden := range realHidden {
		if hidden == source || !workspace.Contains(source, hidden) {
			continue
		}
		if info, err := os.Stat(hidden); err == nil {
			masks = append(masks, runtimes.Mount{Path: path.Join(m.Path, strings.TrimPrefix(hidden, source)), Sealed: !info.IsDir()})
		}
	}
	if v.private != nil && !m.Writable && m.Path != processors && !workspace.Contains(pid1.CgroupFolder, m.Path) {
		for _, f := range v.private.in(source) {
			if name := path.Join(m.Path, f.name); !v.named[name] {
				masks = append(masks, runtimes.Mount{Path: name, Sealed: !f.isDir})
			} else if f.isDir {
				// A private folder that was requested by name gets its own mount, so that it is searched too. The "/." keeps [shows] from dropping that mount.
				masks = append(masks, runtimes.Mount{Path: name, Source: path.Join(source, f.name) + "/."})
			}
		}
	}
	return slices.DeleteFunc(masks, func(mask runtimes.Mount) bool { return v.asked[mask] })
}

func (v *view) lacksMasks(realHidden []string) bool {
	for _, m := range v.placed {
		if len(v.masksFor(m, realHidden)) > 0 {
			return true
		}
	}
	return false
}

// isNew reports whether a mount has not been asked for, and can be made. One whose source is missing is asked for again.
func (v *view) isNew(m runtimes.Mount) bool {
	if v.asked[m] || m.Source == "" {
		return !v.asked[m]
	}
	_, err := os.Stat(m.Source)
	return err == nil
}

// isStale reports whether there may be mounts to make or change.
func (v *view) isStale(wanted []runtimes.Mount) bool {
	for _, m := range v.mirrors {
		if m.isStale() {
			return true
		}
	}
	return len(v.again) > 0 || slices.ContainsFunc(wanted, v.isNew) || v.private != nil && v.lacksMasks(nil)
}

// forget drops the records at and below a path, whose mounts are gone, so that they are planned again.
func (v *view) forget(top string) {
	// A source in a folder that the sandbox can change must not be opened again.
	cover, _ := v.cover(top)
	for m := range v.asked {
		if !workspace.Contains(top, m.Path) || m.Source != "" && cover.Writable {
			continue
		}
		if delete(v.asked, m); m.Source != "" || m.Text != "" || m.Link != "" {
			v.again = append(v.again, m)
		}
	}
	maps.DeleteFunc(v.placed, func(name string, _ runtimes.Mount) bool { return workspace.Contains(top, name) })
	maps.DeleteFunc(v.mirrors, func(name string, _ *mirror) bool { return workspace.Contains(top, name) })
	maps.DeleteFunc(v.loose, func(name string, _ bool) bool { return workspace.Contains(top, name) })
}

// plan returns what must be mounted, outermost first, for the sandbox to see
// wanted. Of them, those that hide something must not be skipped.
func (v *view) plan(wanted []runtimes.Mount) (plan []runtimes.Mount, vital map[string]bool) {
	booting, hidden := len(v.placed) == 0, v.realHidden()
	if v.named == nil {
		v.named, v.sources = map[string]bool{}, map[string]string{}
	}
	var queue []runtimes.Mount
	for _, m := range slices.Concat(wanted, v.again) {
		if v.isNew(m) {
			queue, v.asked[m], v.named[m.Path] = append(queue, m), true, m.Source != "" || v.named[m.Path]
		}
	}
	v.again, vital = nil, map[string]bool{}
	isMask := map[runtimes.Mount]bool{}
	queueMasks := func(m runtimes.Mount) {
		for _, mask := range v.masksFor(m, hidden) {
			queue, v.asked[mask], isMask[mask] = append(queue, mask), true, mask.Source == ""
		}
		slices.SortStableFunc(queue, byDepth)
	}
	slices.SortStableFunc(queue, byDepth)
	for _, m := range v.placed {
		queueMasks(m)
	}
	for len(queue) > 0 {
		m := queue[0]
		queue = queue[1:]
		cover, covered := v.cover(m.Path)
		if _, taken := v.placed[m.Path]; taken || covered && shows(cover, m) {
			continue
		}
		// Once the sandbox has run, its folders must not be opened on the host.
		if booting {
			for _, pin := range pins(cover, m) {
				plan, v.placed[pin.Path] = append(plan, pin), pin
			}
		}
		if plan, v.placed[m.Path] = append(plan, m), m; isMask[m] {
			vital[m.Path] = true
		} else if m.Source != "" {
			v.sources[m.Path], _ = filepath.EvalSymlinks(m.Source) // if this fails, so does the mount
			queueMasks(m)
		}
	}
	return plan, vital
}

func byDepth(a, b runtimes.Mount) int { return strings.Count(a.Path, "/") - strings.Count(b.Path, "/") }

// pins returns a mount for each folder between a writable cover and m. A folder
// that is a mount point cannot be renamed, to have another take its place.
func pins(cover, m runtimes.Mount) (mounts []runtimes.Mount) {
	for dir := path.Dir(m.Path); cover.Writable && dir != cover.Path; dir = path.Dir(dir) {
		mounts = append(mounts, runtimes.Mount{Path: dir, Source: path.Join(cover.Source, strings.TrimPrefix(dir, cover.Path)), Writable: true})
	}
	slices.Reverse(mounts)
	return mounts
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
