package gitcmd

import (
	"cmp"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/workspace"
)

func (g *git) initialise() {
	g.needOperands(0, 1, "init [-q] [-b BRANCH] [DIRECTORY]")
	branch, _ := g.Value("b")
	verb := "Initialized empty"
	if existed := g.create(g.operand(0, "."), branch); existed {
		if verb = "Reinitialized existing"; branch != "" {
			g.notef("warning: re-init: ignored --initial-branch=%s\n", branch)
		}
	}
	g.sayf("%s Git repository in %s/\n", verb, g.gitDir)
}

func (g *git) resolveDir(dir string) string {
	if dir == "" {
		fatalf("the name of the directory is empty")
	}
	return must(workspace.Resolve(g.FS, g.Path(dir)))
}

// create makes what a repository in dir lacks, and opens it.
func (g *git) create(dir, branch string) (existed bool) {
	branch = cmp.Or(branch, g.setting("init.defaultbranch"), "master")
	checkRefName(heads+branch, "branch", branch)
	root := g.resolveDir(dir)
	gitDir := cmp.Or(g.gitDirOf(root), path.Join(root, ".git"))
	for _, name := range []string{"hooks", "info", "objects/info", "objects/pack", heads, tags} {
		g.makeDir(path.Join(gitDir, name))
	}
	if existed = g.lstat(gitDir+"/HEAD") != nil; !existed {
		g.writeFile(gitDir+"/HEAD", "ref: "+heads+branch+"\n")
	}
	if g.lstat(gitDir+"/config") == nil {
		g.writeFile(gitDir+"/config", "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n\tlogallrefupdates = true\n")
	}
	g.open(root, gitDir)
	return existed
}

// source is a repository that is being cloned.
type source struct {
	refs map[string]hash
	// head is the branch that HEAD is on, as a full ref.
	head string
	// fetch stores all that some objects need.
	fetch func(wanted []hash)
}

func (g *git) clone() {
	g.needOperands(1, 2, "clone [OPTION]... REPOSITORY [DIRECTORY]")
	address := g.Operands[0]
	dir := g.operand(1, path.Base(strings.TrimSuffix(strings.TrimSuffix(strings.TrimRight(address, "/"), ".git"), "/")))
	if g.number("depth", 1) < 1 {
		fatalf("the depth must be a positive number")
	}
	root := g.resolveDir(dir)
	info := g.lstat(root)
	if info != nil && (!info.IsDir() || len(g.readDir(root)) > 0) {
		fatalf("destination path '%s' already exists and is not an empty directory.", dir)
	}
	g.progressf("Cloning into '%s'...\n", dir)
	var from source
	switch scheme, rest, _ := strings.Cut(address, ":"); {
	case scheme == "http" || scheme == "https":
		from = g.httpSource(address)
	case scheme == "file":
		from = g.localSource(strings.TrimPrefix(rest, "//"))
	case rest != "" && !strings.Contains(scheme, "/"):
		refuse("cloning over anything but http and https")
	default:
		address = path.Clean(g.Path(address))
		from = g.localSource(address)
	}
	finished := false
	g.cleanups = append(g.cleanups, func() {
		if !finished {
			if _ = g.FS.RemoveAll(root); info != nil { // the error that ended the clone is the one to report
				_ = g.FS.Mkdir(root, info.Mode().Perm())
			}
		}
	})
	g.create(dir, "")
	g.fill(from, address)
	finished = true
}

// fill fetches into a new repository, and checks out the branch that is asked for.
func (g *git) fill(from source, address string) {
	remote, _ := g.Value("o")
	remote, start := cmp.Or(remote, "origin"), from.head
	if name, given := g.Value("b"); given {
		if start = heads + name; from.refs[start].IsZero() {
			start = tags + name
		}
		if from.refs[start].IsZero() {
			fatalf("Remote branch %s not found in upstream %s", name, remote)
		}
	}
	branch, onBranch := strings.CutPrefix(start, heads)
	single := g.Last("single-branch", "no-single-branch") == "single-branch" || g.Has("depth") && !g.Has("no-single-branch")
	g.addRemote(remote, address, map[bool]string{true: branch, false: "*"}[single && onBranch])
	wanted := map[string]hash{}
	for ref, id := range from.refs {
		if ref == start || !single && (strings.HasPrefix(ref, heads) || strings.HasPrefix(ref, tags) && !g.Has("no-tags")) {
			wanted[ref] = id
		}
	}
	if len(wanted) == 0 {
		g.notef("warning: You appear to have cloned an empty repository.\n")
		return
	}
	from.fetch(slices.Collect(maps.Values(wanted)))
	g.open(g.root, g.gitDir)
	var packed strings.Builder
	for _, ref := range slices.Sorted(maps.Keys(from.refs)) {
		id := from.refs[ref]
		name, isBranch := strings.CutPrefix(ref, heads)
		switch {
		case !wanted[ref].IsZero() && !g.hasObject(id):
			fatalf("remote did not send all necessary objects")
		case !wanted[ref].IsZero() && isBranch:
			packed.WriteString(id.String() + " " + remotes + remote + "/" + name + "\n")
		case strings.HasPrefix(ref, tags) && (ref == start || !g.Has("no-tags") && g.hasObject(id)):
			packed.WriteString(id.String() + " " + ref + "\n")
		}
	}
	g.writeFile(g.gitDir+"/packed-refs", packed.String())
	if name, found := strings.CutPrefix(from.head, heads); found && !wanted[from.head].IsZero() {
		g.writeRef(remotes+remote+"/HEAD", "ref: "+remotes+remote+"/"+name)
	}
	if wanted[start].IsZero() {
		g.notef("warning: remote HEAD refers to nonexistent ref, unable to checkout\n")
		return
	}
	id := g.commitAt(g.peel(wanted[start])).Hash
	if onBranch {
		g.writeRef("HEAD", "ref: "+start)
		g.track(branch, remotes+remote+"/"+branch)
	} else {
		g.writeRef("HEAD", id.String())
	}
	g.advance(id, "clone")
	if !g.Has("n") {
		files := g.filesOf(id)
		g.overwrite(nil, files)
		g.writeIndex(files)
	}
}

// localSource is a repository in the shell's filesystem.
func (g *git) localSource(dir string) source {
	gitDir := cmp.Or(g.gitDirOf(g.Path(dir)), g.Path(dir))
	if !g.isGitDir(gitDir) {
		fatalf("repository '%s' does not exist", dir)
	} else if g.Has("depth") {
		refuse("--depth in a local clone")
	}
	other := g.other(gitDir)
	from := source{refs: map[string]hash{}, fetch: func([]hash) {
		g.copyFiles(gitDir, "objects")
		g.copyFiles(gitDir, "shallow")
	}}
	for _, ref := range append(other.refs("refs/"), "HEAD") {
		if id := other.ref(ref); !id.IsZero() {
			from.refs[ref] = id
		}
	}
	from.head, _ = other.follow("HEAD")
	return from
}

// copyFiles copies a file or folder of another .git folder into this one.
func (g *git) copyFiles(gitDir, name string) {
	defer g.scope()()
	switch info := g.lstat(gitDir + "/" + name); {
	case info == nil:
	case info.IsDir():
		for _, entry := range g.readDir(gitDir + "/" + name) {
			g.copyFiles(gitDir, name+"/"+entry.Name())
		}
	case info.Mode().IsRegular():
		check(g.Err())
		f := must(g.FS.OpenFile(gitDir+"/"+name, os.O_RDONLY, 0))
		defer f.Close()
		g.replace(g.gitDir+"/"+name, info.Mode().Perm(), func(w io.Writer) { must(io.Copy(w, f)) })
	default:
		fatalf("'%s/%s' is not a regular file", gitDir, name)
	}
}
