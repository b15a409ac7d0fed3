package host

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/pluginpkg"
)

// watchEvery is how often the files are looked at. Looking, unlike listening
// for events, also works where a folder is swapped by symlink or mounted over
// a network, as configuration in containers often is.
const watchEvery = 250 * time.Millisecond

func watchedFiles(cfg *config.Config) []string {
	files := []string{cmp.Or(cfg.Path, config.DefaultFile)}
	for _, plugin := range cfg.Plugins {
		if plugin.Path != "" {
			files = append(files, plugin.Path, filepath.Join(plugin.Path, pluginpkg.ManifestFile), filepath.Join(plugin.Path, pluginpkg.ModuleFile))
		}
	}
	return files
}

// fileStates holds nil for a file that is missing, and for a folder, whose other files do not matter.
type fileStates map[string]os.FileInfo

func (s *Server) statWatched() fileStates {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	return statFiles(s.watched)
}

func statFiles(files []string) fileStates {
	states := fileStates{}
	for _, file := range files {
		states[file] = nil
		if info, err := os.Stat(file); err == nil && !info.IsDir() {
			states[file] = info
		}
	}
	return states
}

func (a fileStates) same(b fileStates) bool {
	return maps.EqualFunc(a, b, func(x, y os.FileInfo) bool {
		if x == nil || y == nil {
			return x == y
		}
		return os.SameFile(x, y) && x.Size() == y.Size() && x.ModTime().Equal(y.ModTime())
	})
}

// Watch reloads whenever the configuration or a plugin's files have changed
// and then held still for a moment, until ctx ends.
func (s *Server) Watch(ctx context.Context) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for loaded, last := s.started, s.started; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := s.statWatched()
		if now.same(last) && !now.same(loaded) {
			loaded = now
			_, _ = s.Reload() // it logs the outcome
		}
		last = now
	}
}
