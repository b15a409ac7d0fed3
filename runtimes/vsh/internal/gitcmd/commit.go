package gitcmd

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
)

// nameAndEmail returns those of the AUTHOR or the COMMITTER.
func (g *git) nameAndEmail(role string) (name, email string) {
	get := func(field, otherwise string) string {
		value := cmp.Or(g.Getenv("GIT_"+role+"_"+strings.ToUpper(field)), g.setting(strings.ToLower(role)+"."+field), g.setting("user."+field), otherwise)
		return strings.TrimSpace(strings.NewReplacer("<", "", ">", "", "\n", "").Replace(value))
	}
	return get("name", ""), get("email", g.Getenv("EMAIL"))
}

func (g *git) clock() time.Time { return time.Now().In(datetime.Zone(g.Getenv("TZ"))) }

// now returns the time at which the AUTHOR or the COMMITTER acts.
func (g *git) now(role string) time.Time {
	if date := g.Getenv("GIT_" + role + "_DATE"); date != "" {
		return g.parseDate(date)
	}
	return g.clock()
}

// parseDate keeps the offset that a date is written with.
func (g *git) parseDate(date string) time.Time {
	zone := g.clock().Location()
	if parts := regexp.MustCompile(`(?::\d\d ?|\d )([+-]\d\d):?(\d\d)$`).FindStringSubmatch(date); parts != nil {
		zone = must(time.Parse("-0700", parts[1]+parts[2])).Location()
	} else if strings.HasSuffix(date, "Z") {
		zone = time.UTC
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(date, "@"), " ")
	if seconds, err := strconv.ParseInt(first, 10, 64); err == nil && (len(first) > len("20060102") || date[0] == '@') {
		return time.Unix(seconds, 0).In(zone)
	}
	when, err := datetime.Parse(regexp.MustCompile(`\.([a-z])`).ReplaceAllString(date, " $1"), g.clock())
	if err != nil {
		fatalf("invalid date format: %s", date)
	}
	return when.In(zone)
}

func (g *git) signature(role string) object.Signature {
	name, email := g.nameAndEmail(role)
	if name == "" || email == "" {
		fatalf("%s identity unknown\n\n*** Please tell me who you are.\n\nRun\n\n  git config --global user.email \"you@example.com\"\n  git config --global user.name \"Your Name\"", role[:1]+strings.ToLower(role[1:]))
	}
	return object.Signature{Name: name, Email: email, When: g.now(role)}
}

// tidy removes the spaces at the ends of lines, and needless blank lines.
func tidy(message string) string {
	var lines []string
	for line := range strings.Lines(message) {
		if line = strings.TrimRight(line, " \t\r\n"); line != "" || len(lines) > 0 && lines[len(lines)-1] != "" {
			lines = append(lines, line)
		}
	}
	if message = strings.TrimRight(strings.Join(lines, "\n"), "\n"); message != "" {
		message += "\n"
	}
	return message
}

// message returns the text of -m or -F.
func (g *git) message() string {
	message := strings.Join(g.Values("m"), "\n\n")
	if file, given := g.Value("F"); given && g.Has("m") {
		fatalf("options '-m' and '-F' cannot be used together")
	} else if given {
		message = text(must(g.ReadFile(file)))
	}
	if !g.Has("m", "F") {
		fatalf("the virtual shell has no editor; give the message with -m or -F")
	} else if strings.Contains(message, "\x00") {
		fatalf("a NUL byte in the message is not allowed")
	}
	g.reserveInScope(24 * len(message))
	return tidy(message)
}

// hookPath returns the hook of a name if it can be run, or "".
func (g *git) hookPath(name string) string {
	hook := path.Join(cmp.Or(g.setting("core.hookspath"), g.gitDir+"/hooks"), name)
	if !path.IsAbs(hook) {
		hook = path.Join(g.root, hook)
	}
	if info, err := g.FS.Stat(hook); err != nil || info.Mode()&0o100 == 0 {
		return ""
	}
	return hook
}

// runHook runs a hook in the shell, if there is one, and reports whether it agrees.
func (g *git) runHook(name string, args ...string) bool {
	hook := g.hookPath(name)
	return hook == "" || must(g.Exec(command.Child{Args: append([]string{hook}, args...), Dir: g.root, Stdin: strings.NewReader(""), Stdout: g.Stderr})) == 0
}

// stageForCommit applies -a or the paths to the index, and returns the files to commit.
func (g *git) stageForCommit(index snapshot) snapshot {
	spec := g.pathspec(g.Operands)
	if spec.isEmpty() && !g.Has("a") {
		return index.staged()
	} else if !spec.isEmpty() && g.Has("a") {
		fatalf("paths '%s ...' with -a does not make sense", g.Operands[0])
	}
	files, fresh := g.filesOf(g.ref("HEAD")), snapshot{}
	for _, name := range names(spec.filter(index), spec.filter(files)) {
		known := index[name]
		delete(index, name)
		delete(files, name)
		if known.exists() || !g.Has("a") {
			if v := g.stage(name, known); v.exists() {
				fresh[name] = v
			}
		}
	}
	spec.mustAllBeKnown()
	index.put(fresh)
	files.put(fresh)
	return files
}

// runPreCommit runs the hook pre-commit, which sees the index as it would be committed.
func (g *git) runPreCommit() {
	if g.Has("n") || g.hookPath("pre-commit") == "" {
		return
	}
	unlock := g.lock(g.gitDir + "/index")
	before := g.readIndex()
	temporary := g.Has("a") || len(g.Operands) > 0
	if temporary {
		g.writeIndex(g.stageForCommit(maps.Clone(before)))
		defer g.writeIndex(before)
	}
	unlock()
	if !g.runHook("pre-commit") {
		exit(1)
	}
}

func (g *git) commit() {
	for _, name := range []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"} {
		if g.lstat(g.gitDir+"/"+name) != nil {
			refuse("finishing a merge, cherry-pick or revert")
		}
	}
	g.runPreCommit()
	unlock := g.lock(g.gitDir + "/index")
	index, head := g.readIndex(), g.ref("HEAD")
	c, why := &object.Commit{}, "commit"
	switch {
	case g.Has("amend") && head.IsZero():
		fatalf("You have nothing to amend.")
	case g.Has("amend"):
		old := g.commitAt(head)
		c.ParentHashes, c.Author, c.Message, why = old.ParentHashes, old.Author, old.Message, "commit (amend)"
	case head.IsZero():
		why = "commit (initial)"
	default:
		c.ParentHashes = []hash{head}
	}
	g.setAuthors(c)
	files := g.stageForCommit(index)
	c.TreeHash = g.writeTree(files, names(files), "")
	if c.TreeHash == cmp.Or(g.treeOf(parent(c, 0)), emptyTree()) && len(c.ParentHashes) < 2 && !g.Has("allow-empty") {
		if g.Has("amend") {
			g.failf("You asked to amend the most recent commit, but doing so would make\nit empty. You can repeat your command with --allow-empty.\n")
		}
		g.printLongStatus(g.state(index, g.pathspec(nil)), "Initial commit")
		exit(1)
	}
	g.setMessage(c)
	id := g.store(c)
	g.writeIndex(index)
	first, _, _ := strings.Cut(c.Message, "\n")
	g.advance(id, why+": "+first)
	unlock()
	g.runHook("post-commit")
	if !g.Has("q") {
		g.printCommitted(g.commitAt(id), head.IsZero())
	}
}

// setAuthors sets a new commit's author and committer.
func (g *git) setAuthors(c *object.Commit) {
	if given, found := g.Value("author"); found {
		parts := regexp.MustCompile(`^([^<>\n]+?) *<([^<>\n]*)>$`).FindStringSubmatch(given)
		if parts == nil {
			fatalf("--author '%s' is not 'Name <email>'", given)
		}
		c.Author = object.Signature{Name: parts[1], Email: parts[2], When: cmp.Or(c.Author.When, g.now("AUTHOR"))}
	} else if !g.Has("amend") || g.Has("reset-author") {
		c.Author = g.signature("AUTHOR")
	}
	if date, given := g.Value("date"); given {
		c.Author.When = g.parseDate(date)
	}
	c.Committer = g.signature("COMMITTER")
}

// setMessage sets a new commit's message.
func (g *git) setMessage(c *object.Commit) {
	if g.Has("m", "F") || !g.Has("amend") || !g.Has("no-edit") && !slices.Contains([]string{"true", ":"}, g.Getenv("GIT_EDITOR")) {
		c.Message = g.message()
	}
	if trailer := "Signed-off-by: " + c.Committer.String() + "\n"; g.Has("s") && !strings.HasSuffix(c.Message, trailer) {
		if !regexp.MustCompile(`\n\n([\w-]+: .*\n)+$`).MatchString(c.Message) {
			c.Message += "\n"
		}
		c.Message += trailer
	}
	file := g.gitDir + "/COMMIT_EDITMSG"
	g.writeFile(file, c.Message)
	if !g.runHook("prepare-commit-msg", file, "message") || !g.Has("n") && !g.runHook("commit-msg", file) {
		exit(1)
	}
	if c.Message = tidy(string(g.readFile(file))); c.Message == "" && !g.Has("allow-empty-message") {
		g.failf("Aborting commit due to empty commit message.\n")
	}
}

func (g *git) printCommitted(c *object.Commit, isRoot bool) {
	place := cmp.Or(g.currentBranch(), "detached HEAD")
	if isRoot {
		place += " (root-commit)"
	}
	g.printf("[%s %s] %s\n", place, g.short(c.Hash), subject(c.Message))
	if c.Author.String() != c.Committer.String() {
		g.printf(" Author: %s\n", c.Author.String())
	}
	if g.Has("date") || g.Has("amend") && !g.Has("reset-author") {
		g.printf(" Date: %s\n", g.formatDate(c.Author.When, ""))
	}
	if g.Flags = (command.Flags{}); len(c.ParentHashes) < 2 { // the options of commit mean other things to diff
		g.printChanges(g.commitChanges(parent(c, 0), c.Hash, g.pathspec(nil)), output{shortstat: true, summary: true})
	}
}
