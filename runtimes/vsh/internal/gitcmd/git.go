// Package gitcmd is the virtual shell's git.
//
// It uses go-git's formats (objects, packs, the index, the wire protocol), and none of
// its repository, storage or transports. Those read the host's config, run its git and
// its ssh agent, and hold objects of any size in memory. Here every file goes through
// the shell's filesystem, and every request through its network rules.
//
// An error ends a subcommand by a panic with a [guard.Abort], which [run] recovers.
package gitcmd

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/guard"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/netcmd"
	"github.com/sandhost/sandhost/workspace"
)

// The exit codes of git, besides 0 and 1.
const exitFatal, exitUsage = command.Exit(128), command.Exit(129)

// Commands returns git, which clones as far as network allows.
func Commands(network netcmd.Options) []command.Command {
	return []command.Command{{Name: "git", FailureCode: int(exitFatal), Run: func(c *command.Call) error { return run(c, network) }}}
}

// subcommand is a row of the table of subcommands.
type subcommand struct {
	name string
	run  func(*git)
	// flags is a specification for [command.ParseFlags].
	flags string
	// anywhere is set if it needs no repository.
	anywhere bool
}

func subcommands() []subcommand {
	return []subcommand{
		{"add", (*git).add, "A|all u|update f|force n|dry-run v|verbose N|intent-to-add", false},
		{"branch", (*git).branch, "a|all r|remotes l|list v|verbose d|delete D m|move M f|force q|quiet show-current merged no-merged contains= format= no-color", false},
		{"cat-file", (*git).catFile, "p t s e", false},
		{"check-ignore", (*git).checkIgnore, "v|verbose q|quiet", false},
		{"checkout", (*git).checkout, "b= B= f|force q|quiet detach orphan= t|track", false},
		{"clean", (*git).clean, "f|force n|dry-run d x q|quiet", false},
		{"clone", (*git).clone, "b|branch= depth= single-branch no-single-branch no-tags n|no-checkout o|origin= q|quiet", true},
		{"commit", (*git).commit, "m|message= F|file= a|all q|quiet amend no-edit allow-empty allow-empty-message author= date= reset-author s|signoff n|no-verify no-gpg-sign", false},
		{"config", (*git).configure, "global local get get-all get-regexp add unset unset-all l|list bool", true},
		{"diff", (*git).diff, diffFlags + " cached|staged no-index exit-code quiet check R", true},
		{"init", (*git).initialise, "b|initial-branch= q|quiet", true},
		{"log", (*git).log, diffFlags + prettyFlags + walkFlags + " graph follow", false},
		{"ls-files", (*git).listFiles, "c|cached o|others m|modified d|deleted i|ignored s|stage z exclude-standard error-unmatch full-name", false},
		{"ls-tree", (*git).listTree, "r name-only", false},
		{"merge-base", (*git).mergeBase, "is-ancestor", false},
		{"mv", (*git).move, "f|force v|verbose", false},
		{"reflog", (*git).reflog, "n|max-count=", false},
		{"remote", (*git).remote, "v|verbose", false},
		{"reset", (*git).reset, "soft mixed hard q|quiet", false},
		{"restore", (*git).restore, "S|staged W|worktree s|source= q|quiet", false},
		{"rev-list", (*git).revList, walkFlags + " count", false},
		{"rev-parse", (*git).revParse, "short=? abbrev-ref symbolic-full-name verify q|quiet show-toplevel show-prefix git-dir absolute-git-dir is-inside-work-tree is-bare-repository is-shallow-repository", false},
		{"rm", (*git).remove, "r f|force cached q|quiet n|dry-run ignore-unmatch", false},
		{"show", (*git).show, diffFlags + prettyFlags + " quiet", false},
		{"status", (*git).status, "s|short porcelain=? long b|branch u|untracked-files=? ignored z no-renames", false},
		{"switch", (*git).switchBranch, "c|create= C|force-create= f|force|discard-changes q|quiet d|detach t|track", false},
		{"symbolic-ref", (*git).symbolicRef, "short q|quiet", false},
		{"tag", (*git).tag, "a|annotate m|message= F|file= d|delete l|list f|force n=? sort= points-at=", false},
	}
}

// git is one run of the command.
type git struct {
	*command.Call
	command.Flags
	repository
	network netcmd.Options
	// dashes is the number of operands before "--", or -1.
	dashes int
	out    *bufio.Writer
	// overrides are the settings of -c, which come last in settings.
	settings, overrides []setting
	// root is the top of the working tree, and prefix the way from there to the
	// working directory, with a final slash unless it is empty.
	root, prefix string
	// scopedBytes is the memory that [git.scope] can release.
	scopedBytes int64
	// cleanups run at the end, the last one first.
	cleanups []func()
}

func run(c *command.Call, network netcmd.Options) (err error) {
	g := &git{Call: c, network: network, out: bufio.NewWriter(c.Stdout)}
	defer func() {
		for _, cleanup := range slices.Backward(g.cleanups) {
			cleanup()
		}
		if reason := recover(); reason != nil {
			aborted, ok := reason.(guard.Abort)
			if !ok {
				panic(reason)
			}
			err = aborted.Err
		}
		err = cmp.Or(c.Err(), g.out.Flush(), err)
		if err != nil && c.Err() == nil && !errors.As(err, new(command.Exit)) && !errors.Is(err, syscall.EPIPE) {
			g.notef("fatal: %s\n", command.Describe(err))
			err = exitFatal
		}
	}()
	g.dispatch(c.Args[1:])
	return nil
}

func (g *git) dispatch(args []string) {
	check(gnu.RefuseVariables(g.Call, "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_CONFIG GIT_CONFIG_COUNT GIT_CEILING_DIRECTORIES GIT_EXTERNAL_DIFF GIT_TEMPLATE_DIR"))
	global := parseFlags("git", "+ C= c= P|no-pager no-optional-locks v|version h|help", args)
	for _, dir := range global.Values("C") {
		if _, err := g.FS.Stat(g.Path(cmp.Or(dir, ".") + "/")); err != nil {
			fatalf("cannot change to '%s': %s", dir, command.Reason(err))
		}
		g.Dir = g.Path(cmp.Or(dir, "."))
	}
	g.Dir = must(workspace.Resolve(g.FS, g.Dir))
	for _, pair := range global.Values("c") {
		key, value, found := strings.Cut(pair, "=")
		g.overrides = append(g.overrides, setting{g.canonicalKey(key), value, !found})
	}
	name, args := "help", global.Operands
	if len(args) > 0 {
		name, args = args[0], args[1:]
	}
	switch {
	case global.Has("v") || name == "version":
		g.printf("git version 2.39.5 (Sandhost's virtual shell)\n")
		return
	case global.Has("h") || name == "help":
		g.help(args...)
		if !global.Has("h") && len(global.Operands) == 0 {
			exit(1)
		}
		return
	}
	table := subcommands()
	i := slices.IndexFunc(table, func(s subcommand) bool { return s.name == name })
	if i < 0 {
		g.failf("git: %s\n", lacking("'git "+name+"'"))
	}
	if len(args) > 0 && (args[0] == "--help" || args[0] == "-h") {
		g.help(name)
		return
	}
	g.parse(table[i], args)
	if name != "init" && name != "clone" {
		g.discover()
		if !table[i].anywhere {
			g.needRepository()
		}
	}
	g.loadSettings()
	if name != "config" {
		g.refuseSettings(name)
	}
	table[i].run(g)
}

func (g *git) parse(s subcommand, args []string) {
	var paths []string
	dashes := slices.Index(args, "--")
	if dashes >= 0 {
		args, paths = args[:dashes], args[dashes+1:]
	}
	args = slices.Clone(args)
	for i, arg := range args { // -3 is short for -n 3
		if len(arg) > 1 && arg[0] == '-' && gnu.Span(arg[1:], "0123456789") == len(arg)-1 && strings.Contains(s.flags, "max-count") && (i == 0 || args[i-1] != "-n") {
			args[i] = "--max-count=" + arg[1:]
		}
	}
	flags, err := command.ParseFlags(s.flags, args)
	// A shortened option may be the whole name of one that only real git has.
	known := strings.FieldsFunc(s.flags, func(r rune) bool { return strings.ContainsRune(" |=?", r) })
	for _, arg := range args {
		option, _, _ := strings.Cut(arg, "=")
		if name, isLong := strings.CutPrefix(option, "--"); isLong && !slices.Contains(known, name) && slices.ContainsFunc(known, func(k string) bool { return strings.HasPrefix(k, name) }) {
			err = fmt.Errorf("the option '%s' is not supported", option)
		}
	}
	if err != nil {
		g.notef("error: %s\n", flagProblem("git "+s.name, err))
		exit(exitUsage)
	}
	if g.Flags, g.dashes = flags, -1; dashes >= 0 {
		g.dashes, g.Operands = len(g.Operands), append(g.Operands, paths...)
	}
}

func parseFlags(name, specification string, args []string) command.Flags {
	flags, err := command.ParseFlags(specification, args)
	if err != nil {
		fatalf("%s", flagProblem(name, err))
	}
	return flags
}

func flagProblem(name string, err error) string {
	if option, _, found := strings.Cut(err.Error(), " is not supported"); found {
		return lacking(option + " of '" + name + "'")
	}
	return err.Error()
}

func (g *git) help(names ...string) {
	g.printf("Usage: git [-C DIR] [-c KEY=VALUE] [--no-pager] SUBCOMMAND [OPTION]...\nThe virtual shell has these subcommands and options:\n")
	for _, s := range subcommands() {
		if len(names) > 0 && s.name != names[0] {
			continue
		}
		g.printf("  %-13s", s.name)
		for entry := range strings.FieldsSeq(s.flags) {
			spellings := strings.Split(strings.TrimRight(entry, "=?"), "|")
			for i, name := range spellings {
				spellings[i] = "--"[:min(len(name), 2)] + name
			}
			g.printf(" %s", strings.Join(spellings, "|"))
		}
		g.printf("\n")
	}
}

// lacking returns the message that refuses a feature of real git.
func lacking(what string) string {
	return what + " is not supported in the virtual shell; see 'git --help' (" + gnu.RealPrograms + ")"
}

func refuse(what string) { fatalf("%s", lacking(what)) }

func check(err error) {
	if err != nil {
		panic(guard.Abort{Err: err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func exit(code command.Exit) { check(code) }

func fatalf(format string, args ...any) { check(fmt.Errorf(format, args...)) }

// failf prints a message, and exits with 1.
func (g *git) failf(format string, args ...any) {
	g.notef(format, args...)
	exit(1)
}

func (g *git) printf(format string, args ...any) {
	must(fmt.Fprintf(g.out, format, args...))
}

// sayf is printf, unless -q is given.
func (g *git) sayf(format string, args ...any) {
	if !g.Has("q") {
		g.printf(format, args...)
	}
}

// notef prints on stderr.
func (g *git) notef(format string, args ...any) {
	_ = g.out.Flush()                             // it keeps the error for the next write
	_, _ = fmt.Fprintf(g.Stderr, format, args...) // there is nowhere else to say it
}

// progressf is notef, unless -q is given.
func (g *git) progressf(format string, args ...any) {
	if !g.Has("q") {
		g.notef(format, args...)
	}
}

// reserve counts memory until the command ends. It aborts a command that is cancelled or over its limit.
func (g *git) reserve(bytes int) { check(cmp.Or(g.Err(), g.Reserve(int64(bytes)))) }

// reserveInScope counts memory until the innermost [git.scope] ends. Every function that reads files, objects or trees calls it for its result.
func (g *git) reserveInScope(bytes int) {
	g.reserve(bytes)
	g.scopedBytes += int64(bytes)
}

// scope returns a function that releases the memory which has been counted since this call.
func (g *git) scope() (end func()) {
	mark := g.scopedBytes
	return func() {
		g.Release(g.scopedBytes - mark)
		g.scopedBytes = mark
	}
}

// number returns the value of a numeric option.
func (g *git) number(name string, otherwise int) int {
	text, _ := g.Value(name)
	if text == "" {
		return otherwise
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		fatalf("'%s': not an integer", text)
	}
	return int(n)
}

// needOperands ends the command unless it has from least to most operands.
func (g *git) needOperands(least, most int, usage string) {
	if len(g.Operands) < least || len(g.Operands) > most {
		g.notef("usage: git %s\n", usage)
		exit(exitUsage)
	}
}

// operand returns an operand that is optional.
func (g *git) operand(i int, otherwise string) string {
	if i < len(g.Operands) {
		return g.Operands[i]
	}
	return otherwise
}

// discover looks for a repository at and above the working directory.
func (g *git) discover() {
	for dir := g.Dir; ; dir = path.Dir(dir) {
		if found := g.gitDirOf(dir); found != "" {
			g.open(dir, found)
			g.prefix = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSuffix(g.Dir, "/")+"/", dir), "/")
			return
		} else if dir == "/" {
			return
		}
	}
}

func (g *git) needRepository() {
	if g.gitDir == "" {
		fatalf("not a git repository (or any of the parent directories): .git")
	}
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
