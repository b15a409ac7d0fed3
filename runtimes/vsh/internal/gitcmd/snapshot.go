package gitcmd

import (
	"bufio"
	"bytes"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/index"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// version is one state of a file. The zero value is a file that does not exist.
type version struct {
	mode filemode.FileMode
	id   hash
	// file is where the content is, if it is not in an object.
	file string
	// intended marks an entry of 'git add -N', which has no content yet.
	intended bool
}

func (v version) exists() bool { return v.mode != filemode.Empty }

func (v version) same(other version) bool { return v.mode == other.mode && v.id == other.id }

// snapshot is the files of a tree, of the index or of the working tree, by their paths from the top.
type snapshot map[string]version

// names returns the paths of some snapshots, in order.
func names(snapshots ...snapshot) (all []string) {
	for _, s := range snapshots {
		all = slices.AppendSeq(all, maps.Keys(s))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// staged is an index without the entries of 'git add -N'.
func (s snapshot) staged() snapshot {
	s = maps.Clone(s)
	maps.DeleteFunc(s, func(_ string, v version) bool { return v.intended })
	return s
}

// folders returns every folder that has a file of the snapshot below it.
func (s snapshot) folders() map[string]bool {
	found := map[string]bool{}
	for name := range s {
		for _, dir := range parents(name) {
			found[dir] = true
		}
	}
	return found
}

// parents returns the folders above a path, the outermost first.
func parents(name string) (dirs []string) {
	for i := range len(name) {
		if name[i] == '/' {
			dirs = append(dirs, name[:i])
		}
	}
	return dirs
}

// put adds files, and drops those that are in their way: a file where one needs a folder, and the reverse.
func (s snapshot) put(files snapshot) {
	folders := files.folders()
	maps.DeleteFunc(s, func(name string, _ version) bool {
		return folders[name] || slices.ContainsFunc(parents(name), func(dir string) bool { return files[dir].exists() })
	})
	maps.Copy(s, files)
}

// checkPath refuses a path that would lead out of the working tree, or into .git.
func checkPath(name string) {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part == "." || part == ".." || strings.EqualFold(part, ".git") {
			fatalf("invalid path '%s'", name)
		}
	}
}

// filesOf returns the files of a commit or tree.
func (g *git) filesOf(id hash) snapshot {
	_, files := g.differingFiles(hash{}, g.treeOf(id))
	return files
}

// differingFiles returns the files of two trees, without those that are the same in both.
func (g *git) differingFiles(old, now hash) (before, after snapshot) {
	sides := [2]snapshot{{}, {}}
	var descend func(trees [2]hash, prefix string, depth int)
	descend = func(trees [2]hash, prefix string, depth int) {
		if depth > maxNesting {
			fatalf("trees are nested more than %d deep", maxNesting)
		}
		pairs := map[string][2]object.TreeEntry{}
		for side, tree := range trees {
			for _, e := range g.treeAt(tree) {
				pair := pairs[e.Name]
				checkPath(e.Name)
				if strings.Contains(e.Name, "/") || pair[side].Name != "" {
					fatalf("invalid path '%s'", prefix+e.Name)
				}
				pair[side] = e
				pairs[e.Name] = pair
			}
		}
		for name, pair := range pairs {
			var subtrees [2]hash
			for side, e := range pair {
				switch {
				case e.Name == "" || pair[0] == pair[1]:
				case e.Mode == filemode.Dir:
					subtrees[side] = e.Hash
				default:
					g.reserveInScope(2*entryBytes + len(prefix) + len(name))
					sides[side][prefix+name] = version{mode: e.Mode, id: e.Hash}
				}
			}
			if subtrees[0] != subtrees[1] {
				descend(subtrees, prefix+name+"/", depth+1)
			}
		}
	}
	descend([2]hash{old, now}, "", 0)
	return sides[0], sides[1]
}

// writeTree stores the files at some paths, which are in order and all start with prefix.
func (g *git) writeTree(files snapshot, paths []string, prefix string) hash {
	var tree object.Tree
	for len(paths) > 0 {
		check(g.Err())
		name, _, nested := strings.Cut(paths[0][len(prefix):], "/")
		entry, count := object.TreeEntry{Name: name, Mode: files[paths[0]].mode, Hash: files[paths[0]].id}, 1
		if nested {
			for count < len(paths) && strings.HasPrefix(paths[count], prefix+name+"/") {
				count++
			}
			entry.Mode, entry.Hash = filemode.Dir, g.writeTree(files, paths[:count], prefix+name+"/")
		}
		tree.Entries, paths = append(tree.Entries, entry), paths[count:]
	}
	return g.store(&tree)
}

func (g *git) readIndex() snapshot {
	files, data := snapshot{}, g.readFile(g.gitDir+"/index")
	if data == nil {
		return files
	}
	if bytes.HasPrefix(data, []byte("DIRC\x00\x00\x00\x04")) { // its names can expand without bound
		refuse("version 4 of the index")
	}
	g.reserveInScope(6 * len(data))
	var decoded index.Index
	if err := index.NewDecoder(bytes.NewReader(data)).Decode(&decoded); err != nil {
		fatalf("cannot read the index: %v", err)
	}
	for _, e := range decoded.Entries {
		checkPath(e.Name)
		if e.Stage != 0 || e.SkipWorktree {
			refuse("an index with conflicts or skipped files, such as " + e.Name + ",")
		}
		files[e.Name] = version{mode: e.Mode, id: e.Hash, intended: e.IntentToAdd}
	}
	return files
}

// lockIndex reads the index for a command that will write it.
func (g *git) lockIndex() snapshot {
	g.lock(g.gitDir + "/index")
	return g.readIndex()
}

// writeIndex records no times or sizes, so real git compares contents, as this one always does.
func (g *git) writeIndex(files snapshot) {
	encoded := index.Index{Version: 2}
	for name, v := range files {
		if encoded.Entries = append(encoded.Entries, &index.Entry{Name: name, Mode: v.mode, Hash: v.id, IntentToAdd: v.intended}); v.intended {
			encoded.Version = 3
		}
	}
	g.replace(g.gitDir+"/index", 0o666, func(w io.Writer) {
		buffered := bufio.NewWriter(w)
		check(index.NewEncoder(buffered).Encode(&encoded))
		check(buffered.Flush())
	})
}
