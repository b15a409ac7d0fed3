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

// A sandbox's view is brought up to date before each process starts, and for those that run on, at these intervals.
const viewInterval, looseMaskInterval = 15 * time.Second, 100 * time.Millisecond

// show has the sandbox see wanted, and follows what the host has changed under its mounts.
func (s *Sandbox) show(wanted []runtimes.Mount) error {
	s.viewMu.RLock()
	stale := s.view.isStale(wanted) || len(s.lostMounts(false)) > 0
	s.viewMu.RUnlock()
	if !stale {
		return nil
	}
	return s.updateView(wanted)
}

// restoreMasks puts back the masks that have gone with the host's files under them.
func (s *Sandbox) restoreMasks() error {
	s.viewMu.RLock()
	lost := s.lostMounts(true)
	s.viewMu.RUnlock()
	if len(lost) == 0 {
		return nil
	}
	return s.updateView(s.opts.Mounts(false))
}

// watchView returns when the sandbox has stopped, as it does if a mask cannot be put on.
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
			_ = s.restoreMasks() // it has stopped the sandbox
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

// isUncovered reports whether the sandbox finds a file at a path, and that is no mount.
func (s *Sandbox) isUncovered(name string) (uncovered bool) {
	_ = s.allFiles().at("statx", name, func(fd int) error { // what it cannot reach is covered enough
		var info unix.Statx_t
		err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, 0, &info)
		uncovered = err == nil && info.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0
		return err
	})
	return uncovered
}

// updateView changes the sandbox's mounts. What a sandbox has put in the way of
// one is its own loss, but it does not run with anything in sight that is hidden.
func (s *Sandbox) updateView(wanted []runtimes.Mount) error {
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
		steps = append(steps, pid1.Mount{Path: m.Path, Source: m.Source, Writable: m.Writable, Text: m.Text, Link: m.Link, Sealed: m.Sealed})
	}
	if len(steps) == 0 {
		return nil
	}
	// No process may look in before a mask is on, or find a mirror half made. One that will not stop is no reason to leave a mask off.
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
			return err
		}
	}
	return nil
}

// mountAll has the init take steps, and returns why it skipped any. s.viewMu must be locked.
func (s *Sandbox) mountAll(steps []pid1.Mount) (map[string]*wire.Failure, error) {
	var specs []treeSpec
	for _, m := range steps {
		if m.Source != "" {
			specs = append(specs, treeSpec{Path: m.Source, Writable: m.Writable, Own: m.Writable})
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

// mountPoints lists where the sandbox sees what is not its own, but for its workspace.
func (s *Sandbox) mountPoints() []string {
	s.viewMu.RLock()
	defer s.viewMu.RUnlock()
	points := maps.Clone(s.view.placed)
	maps.DeleteFunc(points, func(_ string, m runtimes.Mount) bool { return m.Writable })
	return append(slices.Collect(maps.Keys(points)), mountPointsOf(nil)...)
}
