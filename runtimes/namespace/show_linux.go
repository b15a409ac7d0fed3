package namespace

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// A sandbox's mounts are updated before each process starts, and at these intervals for long-running processes.
const viewInterval, looseMaskInterval = 15 * time.Second, 100 * time.Millisecond

// show makes the wanted mounts, and repairs those that changes on the host have affected.
func (s *Sandbox) show(wanted []runtimes.Mount) error {
	s.reopenRoot()
	s.viewMu.RLock()
	stale := s.view.isStale(wanted) || len(s.lostMounts(false)) > 0
	s.viewMu.RUnlock()
	if !stale {
		return nil
	}
	return s.updateView(wanted)
}

// restoreMasks remounts the masks that Linux dropped when the host replaced the masked files.
func (s *Sandbox) restoreMasks() error {
	s.viewMu.RLock()
	lost := s.lostMounts(true)
	s.viewMu.RUnlock()
	if len(lost) == 0 {
		return nil
	}
	return s.updateView(s.opts.Mounts(false))
}

// watchView keeps the mounts up to date until the sandbox stops.
func (s *Sandbox) watchView() {
	for due := time.Now().Add(viewInterval); ; {
		pause := time.Until(due)
		s.viewMu.RLock()
		if slices.Contains(slices.Collect(maps.Values(s.view.loose)), true) {
			pause = looseMaskInterval
		}
		s.viewMu.RUnlock()
		select {
		case <-s.Done():
			return
		case <-time.After(pause):
		}
		if time.Now().Before(due) {
			_ = s.restoreMasks() // a failure stops the sandbox
			continue
		}
		due = time.Now().Add(viewInterval)
		s.viewMu.RLock()
		unmasked := s.view.lacksMasks(s.view.realHidden())
		s.viewMu.RUnlock()
		if unmasked {
			_ = s.updateView(s.opts.Mounts(false)) // likewise
		} else {
			_ = s.show(s.opts.Mounts(false)) // likewise
		}
	}
}

// lostMounts returns the loose mounts, or only the masks, that are gone. s.viewMu must be held.
func (s *Sandbox) lostMounts(onlyMasks bool) (lost []string) {
	for name, isMask := range s.view.loose {
		if (isMask || !onlyMasks) && s.isUncovered(name) {
			lost = append(lost, name)
		}
	}
	return lost
}

// isUncovered reports whether the sandbox can reach a file at a path, with nothing mounted over it.
func (s *Sandbox) isUncovered(name string) (uncovered bool) {
	_ = s.allFiles().at("statx", name, func(fd int) error { // a file that it cannot reach needs no mask
		var info unix.Statx_t
		err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, 0, &info)
		uncovered = err == nil && info.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0
		return err
	})
	return uncovered
}

// updateView changes the sandbox's mounts. An ordinary mount that the sandbox's own files
// block is skipped. If a mask cannot be mounted, the sandbox is killed.
func (s *Sandbox) updateView(wanted []runtimes.Mount) error {
	changed, err := s.changeMounts(wanted)
	if changed && err == nil && s.cell != nil {
		err = s.cell.pinMounts()
	}
	return err
}

func (s *Sandbox) changeMounts(wanted []runtimes.Mount) (changed bool, _ error) {
	s.held.Lock()
	defer s.held.Unlock()
	s.viewMu.Lock()
	defer s.viewMu.Unlock()
	v, booting := &s.view, len(s.view.placed) == 0
	for _, name := range s.lostMounts(false) {
		v.forget(name)
	}
	hidden := v.realHidden()
	steps := v.staleMirrors(hidden)
	plan, masks := v.plan(wanted)
	for _, m := range plan {
		steps = append(steps, v.anchor(m, masks[m.Path], hidden)...)
		steps = append(steps, pid1.Mount{Path: m.Path, Source: m.Source, Writable: m.Writable, Text: m.Text, Link: m.Link, Sealed: m.Sealed, Editable: s.isEditable(m)})
	}
	if len(steps) == 0 {
		return false, nil
	}
	// Pause the processes, so that none sees a file before its mask or a half-built mirror. If the pause fails, mount anyway.
	if !booting && (len(masks) > 0 || slices.ContainsFunc(steps, func(m pid1.Mount) bool { return m.Mirror != nil })) {
		if resume, err := s.pauseLocked(time.Second); err == nil {
			defer resume()
		}
	}
	for batch := range slices.Chunk(steps, wire.MaxFiles) {
		skipped, err := s.mountAll(batch)
		for name, failure := range skipped {
			err = errors.Join(err, s.noteSkipped(name, failure, masks[name], booting))
		}
		if err != nil {
			s.init.kill()
			return true, err
		}
	}
	return true, nil
}

// mountAll sends steps to the init, and returns the error of each that it skipped. s.viewMu must be locked.
func (s *Sandbox) mountAll(steps []pid1.Mount) (map[string]*wire.Failure, error) {
	var specs []treeSpec
	for _, m := range steps {
		if m.Source != "" {
			specs = append(specs, s.mountSpec(m.Source, m.Writable))
		}
	}
	trees, err := s.host.openTrees(specs)
	var request pid1.Request
	var files []int
	defer func() { wire.Close(files...) }()
	for _, m := range steps {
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
		request.Mounts = append(request.Mounts, m)
	}
	if err != nil {
		return nil, err
	}
	reply, _, err := s.init.call(request, files...)
	return reply.Skipped, err
}

// noteSkipped records a step that failed, and returns an error if the sandbox cannot do without it. s.viewMu must be locked.
func (s *Sandbox) noteSkipped(name string, failure error, isMask, booting bool) error {
	v := &s.view
	dir, isMirror := strings.CutSuffix(name, pid1.MirrorSuffix)
	m, noRoom := v.placed[name], errors.Is(failure, unix.ENOSPC) || errors.Is(failure, unix.EDQUOT)
	switch {
	case isMirror && (errors.Is(failure, unix.EACCES) || errors.Is(failure, unix.ENOENT)): // the sandbox cannot reach the folder
		delete(v.mirrors, dir)
		delete(v.loose, dir)
		for name, m := range v.placed {
			if path.Dir(name) == dir && m.Source == "" && m.Link == "" {
				v.loose[name] = m.Text == ""
			}
		}
	case isMirror, m.Writable, isMask && s.isUncovered(name), noRoom && booting:
		return fmt.Errorf("mounting %s: %w", dir, failure)
	case noRoom:
		v.forget(name) // it is tried again
	case !isMask:
		delete(v.placed, name)
		delete(v.loose, name)
	}
	return nil
}

// mountPoints lists the sandbox's mount points, except those of its workspace.
func (s *Sandbox) mountPoints() []string {
	s.viewMu.RLock()
	defer s.viewMu.RUnlock()
	points := maps.Clone(s.view.placed)
	maps.DeleteFunc(points, func(_ string, m runtimes.Mount) bool { return m.Writable })
	return append(slices.Collect(maps.Keys(points)), mountPointsOf(nil)...)
}
