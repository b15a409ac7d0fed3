package namespace

import (
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
)

// A plain user's sandboxes run as that user, so the kernel lets them read what only that
// user and its groups may. Such files are searched for in each folder that is shown, and masked.
const (
	// This many entries of a folder are searched, breadth first, before a sandbox starts. The rest are searched in the background.
	topEntries, topEntriesOfSettings = 3_000, 50_000
	// A result is cached for this time multiplied by the entries read. That keeps searching to 1% of a core, and to 0.1% in the background.
	freshPerEntry, freshPerDeepEntry = 300 * time.Microsecond, 3 * time.Millisecond
	// maxMasks bounds the result of a search. Past it, the folders that hold private files are masked whole.
	maxMasks = 1024
)

// settingsFolders are where a user's secrets are most likely to be. They are searched deeper and more often.
var settingsFolders = []string{"/etc", "/opt", "/usr/local/etc"}

// privateFile is a file or folder that the server's user may use, and others may not.
type privateFile struct {
	// name is relative to the folder that was searched.
	name  string
	isDir bool
}

// privateFiles caches the searches for all sandboxes of a host.
type privateFiles struct {
	searches   sync.Map   // a *search for each folder
	background sync.Mutex // allows one background search at a time
	closed     atomic.Bool
}

type search struct {
	mu        sync.Mutex
	top, deep searchResult
	deepRuns  bool
}

type searchResult struct {
	found    []privateFile
	complete bool
	expires  time.Time
}

// in returns the private files below a folder of the host. The caller must not change them.
func (p *privateFiles) in(dir string) []privateFile {
	found := slices.Clip(p.cached(dir))
	for _, settings := range settingsFolders {
		inner, nested := strings.CutPrefix(settings, dir+"/")
		if !nested {
			continue
		}
		if resolved, err := filepath.EvalSymlinks(settings); err == nil && resolved == settings {
			for _, f := range p.cached(settings) {
				found = append(found, privateFile{path.Join(inner, f.name), f.isDir})
			}
		}
	}
	return found
}

// cached returns the result of a folder's search, and repeats the search if the result has expired.
func (p *privateFiles) cached(dir string) []privateFile {
	known, ok := p.searches.Load(dir)
	if !ok {
		known, _ = p.searches.LoadOrStore(dir, &search{})
	}
	s := known.(*search)
	s.mu.Lock()
	defer s.mu.Unlock()
	first, settings := s.top.expires.IsZero(), slices.Contains(settingsFolders, dir)
	if first || time.Now().After(s.top.expires) && (s.top.complete || settings) {
		if settings {
			s.top = p.walk(dir, topEntriesOfSettings, freshPerEntry)
		} else {
			s.top = p.walk(dir, topEntries, freshPerEntry)
			s.top.expires = s.top.expires.Add(time.Second) // cache these longer, since a sandbox sees dozens of them
		}
	}
	if s.top.complete {
		return s.top.found
	} else if first {
		s.deep.expires = time.Now().Add(topEntries * freshPerDeepEntry) // delayed, so that it does not slow the server's start
	}
	if !s.deepRuns && time.Now().After(s.deep.expires) {
		s.deepRuns = true
		go p.walkDeep(dir, s)
	}
	if s.deep.complete && !settings {
		return s.deep.found
	}
	return slices.Concat(s.top.found, s.deep.found)
}

func (p *privateFiles) walkDeep(dir string, s *search) {
	p.background.Lock()
	result := p.walk(dir, math.MaxInt, freshPerDeepEntry)
	p.background.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deep, s.deepRuns = result, false
}

// walk searches a folder breadth first, until it has read budget entries.
func (p *privateFiles) walk(top string, budget int, fresh time.Duration) (result searchResult) {
	read, queue := 0, []string{"."}
	if isWhollyPrivate(top) {
		queue = nil
	}
	for ; len(queue) > 0 && read < budget && !p.closed.Load(); queue = queue[1:] {
		dir := path.Join(top, queue[0])
		for _, entry := range entriesIn(dir) {
			if read++; isPrivate(dir, entry) {
				result.found = append(result.found, privateFile{path.Join(queue[0], entry.Name()), entry.IsDir()})
			} else if entry.IsDir() {
				queue = append(queue, path.Join(queue[0], entry.Name()))
			}
		}
	}
	result.found, result.complete = coarsen(result.found), len(queue) == 0
	result.expires = time.Now().Add(time.Duration(read) * fresh)
	return result
}

// entriesIn lists a folder, or returns nil if it cannot be read.
func entriesIn(dir string) []fs.FileInfo {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	entries, _ := f.Readdir(-1) // whatever was read is of use
	return entries
}

// isPrivate reports whether the server's user can get at an entry of dir, while others cannot.
func isPrivate(dir string, entry fs.FileInfo) bool {
	need := uint32(unix.R_OK)
	switch entry.Mode().Type() {
	case fs.ModeSymlink:
		return false
	case fs.ModeDir:
		need = unix.X_OK
	case fs.ModeSocket, fs.ModeNamedPipe:
		need = unix.W_OK
	}
	// The bits for others are the lowest, and have the values of these constants.
	return uint32(entry.Mode())&need == 0 && unix.Access(path.Join(dir, entry.Name()), need) == nil
}

// isWhollyPrivate reports whether a folder was made under a umask that shuts others out. Every file
// is private there, so modes do not show which are secrets, and nothing in it is masked.
func isWhollyPrivate(dir string) bool {
	info, err := os.Stat(dir)
	if err != nil || info.Mode()&unix.X_OK != 0 || slices.Contains(runtimes.SystemFolders, dir) {
		return false
	}
	lead := 0
	for _, entry := range entriesIn(dir) {
		if isPrivate(dir, entry) {
			lead++
		} else if entry.Mode().Type() != fs.ModeSymlink {
			lead--
		}
	}
	return lead > 0
}

// coarsen replaces the most crowded folders' private files by those folders, until there are at most [maxMasks].
func coarsen(found []privateFile) []privateFile {
	for len(found) > maxMasks {
		counts, crowded := map[string]int{}, ""
		for _, f := range found {
			for dir := path.Dir(f.name); dir != "."; dir = path.Dir(dir) {
				counts[dir]++
			}
		}
		// Pick the deepest folder that has over half the highest count, to hide as few other files as possible.
		most := 0
		for _, count := range counts {
			most = max(most, count)
		}
		for dir, count := range counts {
			if 2*count > most && len(dir) > len(crowded) {
				crowded = dir
			}
		}
		if most < 2 {
			break
		}
		found = slices.DeleteFunc(found, func(f privateFile) bool { return strings.HasPrefix(f.name, crowded+"/") })
		found = append(found, privateFile{crowded, true})
	}
	return found
}
