package gitcmd

import (
	"bufio"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/objfile"
	"github.com/go-git/go-git/v5/plumbing/object"
)

type hash = plumbing.Hash

const (
	// entryBytes is about what a map or a list takes for one file, ref or object, besides its name.
	entryBytes = 160
	// maxNesting bounds trees within trees, and tags of tags.
	maxNesting = 512
	// shortLength is the least number of digits of an abbreviated hash.
	shortLength = 7
)

// repository is a .git folder, with what has been read of it.
type repository struct {
	gitDir  string
	packs   []*pack
	commits map[hash]*object.Commit
	shallow map[hash]bool
	// packedRefs and packs are nil until they are needed.
	packedRefs map[string]hash
	ignores    map[string][]rule
}

// gitDirOf returns the .git folder of the working tree at dir, or "".
func (g *git) gitDirOf(dir string) string {
	gitDir := path.Join(dir, ".git")
	if target, found := strings.CutPrefix(string(g.readFile(gitDir)), "gitdir: "); found {
		if gitDir = strings.TrimSpace(target); !path.IsAbs(gitDir) {
			gitDir = path.Join(dir, gitDir)
		}
		if g.lstat(gitDir+"/commondir") != nil {
			refuse("a linked worktree")
		}
	}
	if !g.isGitDir(gitDir) {
		return ""
	}
	return gitDir
}

func (g *git) isGitDir(dir string) bool {
	return g.lstat(dir+"/HEAD") != nil && g.lstat(dir+"/objects") != nil && g.lstat(dir+"/refs") != nil
}

func (g *git) open(root, gitDir string) {
	g.root, g.repository = root, repository{gitDir: gitDir, commits: map[hash]*object.Commit{}, shallow: map[hash]bool{}, ignores: map[string][]rule{}}
	if g.lstat(gitDir+"/objects/info/alternates") != nil {
		refuse("a repository that borrows objects from another")
	}
	for id := range strings.FieldsSeq(string(g.readFile(gitDir + "/shallow"))) {
		g.reserve(entryBytes)
		g.shallow[plumbing.NewHash(id)] = true
	}
}

// other opens a second repository, for its refs.
func (g *git) other(gitDir string) *git {
	other := &git{Call: g.Call, out: g.out}
	other.open("", gitDir)
	return other
}

func (g *git) loosePath(id hash) string {
	digits := id.String()
	return g.gitDir + "/objects/" + digits[:2] + "/" + digits[2:]
}

// read returns an object's content.
func (g *git) read(id hash) (plumbing.ObjectType, []byte) {
	if p, offset := g.findPacked(id); p != nil {
		return p.read(offset)
	}
	f, err := g.FS.OpenFile(g.loosePath(id), os.O_RDONLY, 0)
	if isAbsent(err) {
		fatalf("bad object %s", id)
	}
	check(err)
	defer f.Close()
	r := must(objfile.NewReader(f))
	defer r.Close()
	kind, size, err := r.Header()
	if err != nil || size < 0 {
		fatalf("loose object %s is corrupt", id)
	}
	g.reserveInScope(int(size))
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil || r.Hash() != id {
		fatalf("loose object %s is corrupt", id)
	}
	return kind, data
}

func (g *git) kindOf(id hash) plumbing.ObjectType {
	if g.commits[id] != nil {
		return plumbing.CommitObject
	}
	defer g.scope()()
	kind, _ := g.read(id)
	return kind
}

func (g *git) hasObject(id hash) bool {
	p, _ := g.findPacked(id)
	return p != nil || g.lstat(g.loosePath(id)) != nil
}

// write stores a loose object.
func (g *git) write(kind plumbing.ObjectType, data []byte) hash {
	id := plumbing.ComputeHash(kind, data)
	if !g.hasObject(id) {
		g.replace(g.loosePath(id), 0o444, func(f io.Writer) {
			buffered := bufio.NewWriter(f)
			w := objfile.NewWriter(buffered)
			check(w.WriteHeader(kind, int64(len(data))))
			for piece := range slices.Chunk(data, 1<<20) {
				check(g.Err())
				must(w.Write(piece))
			}
			check(w.Close())
			check(buffered.Flush())
		})
	}
	return id
}

// store writes a commit, tree or tag.
func (g *git) store(o object.Object) hash {
	var encoded plumbing.MemoryObject
	check(o.Encode(&encoded))
	return g.write(encoded.Type(), must(io.ReadAll(must(encoded.Reader()))))
}

// decode reads a commit, tree or tag, and returns about how much memory the result takes.
func (g *git) decode(id hash, into object.Object) (size int) {
	defer g.scope()()
	kind, data := g.read(id)
	if kind != into.Type() {
		fatalf("object %s is a %s, not a %s", id, kind, into.Type())
	}
	g.reserveInScope(4 * len(data))
	var encoded plumbing.MemoryObject
	encoded.SetType(kind)
	must(encoded.Write(data))
	check(into.Decode(&encoded))
	return 2*len(data) + 4*entryBytes
}

func (g *git) commitAt(id hash) *object.Commit {
	check(g.Err())
	if g.commits[id] == nil {
		c := &object.Commit{}
		g.reserve(g.decode(id, c))
		if g.shallow[id] {
			c.ParentHashes = nil
		}
		g.commits[id] = c
	}
	return g.commits[id]
}

func (g *git) tagAt(id hash) *object.Tag {
	t := &object.Tag{}
	g.reserveInScope(g.decode(id, t))
	return t
}

// treeAt returns a tree's entries. The zero hash is an empty tree.
func (g *git) treeAt(id hash) []object.TreeEntry {
	if id.IsZero() || id == emptyTree() {
		return nil
	}
	var t object.Tree
	g.reserveInScope(g.decode(id, &t))
	return t.Entries
}

func emptyTree() hash { return plumbing.ComputeHash(plumbing.TreeObject, nil) }

// peel follows tags to what they name.
func (g *git) peel(id hash) hash {
	for depth := 0; id != emptyTree() && g.kindOf(id) == plumbing.TagObject; depth++ {
		if depth > maxNesting {
			fatalf("tags are nested more than %d deep", maxNesting)
		}
		id = g.tagAt(id).Target
	}
	return id
}

// treeOf returns the tree of a tag, commit or tree. That of the zero hash is the zero hash.
func (g *git) treeOf(id hash) hash {
	if id.IsZero() {
		return id
	}
	if id = g.peel(id); id != emptyTree() && g.kindOf(id) == plumbing.CommitObject {
		return g.commitAt(id).TreeHash
	}
	return id
}

// withPrefix returns the objects whose hashes start with two or more lower-case digits.
func (g *git) withPrefix(digits string) (found []hash) {
	defer g.scope()()
	for _, entry := range g.readDir(g.gitDir + "/objects/" + digits[:2]) {
		if strings.HasPrefix(entry.Name(), digits[2:]) && plumbing.IsHash(digits[:2]+entry.Name()) {
			found = append(found, plumbing.NewHash(digits[:2]+entry.Name()))
		}
	}
	for _, p := range g.allPacks() {
		i, _ := slices.BinarySearchFunc(p.sorted, digits, func(id hash, digits string) int { return strings.Compare(id.String(), digits) })
		for ; i < len(p.sorted) && len(found) < 2 && strings.HasPrefix(p.sorted[i].String(), digits); i++ {
			if !slices.Contains(found, p.sorted[i]) {
				found = append(found, p.sorted[i])
			}
		}
	}
	return found
}

// abbreviate returns the shortest start of a hash that names one object, of at least length digits.
func (g *git) abbreviate(id hash, length int) string {
	digits := id.String()
	length = min(max(length, 4), len(digits))
	for g.gitDir != "" && length < len(digits) && len(g.withPrefix(digits[:length])) > 1 {
		length++
	}
	return digits[:length]
}

func (g *git) short(id hash) string { return g.abbreviate(id, shortLength) }
