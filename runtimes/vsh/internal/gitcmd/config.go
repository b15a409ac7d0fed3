package gitcmd

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/gcfg"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

// setting is one line of a config file. A bare one has no "=", and means true.
type setting struct {
	key, value string
	bare       bool
}

// unsupportedSettings returns globs for the settings that would change what a subcommand of real git does, unless they are false.
func unsupportedSettings(subcommand string) string {
	const diff = "diff.external diff.noprefix diff.mnemonicprefix diff.context diff.algorithm diff.relative"
	const log = diff + " format.pretty log.*"
	return "core.worktree core.bare core.sparsecheckout core.ignorecase core.abbrev extensions.* include.path includeif.* " + map[string]string{
		"branch": "branch.sort", "clone": "url.*insteadof http.*proxy http.*extraheader init.templatedir", "commit": "commit.gpgsign commit.cleanup",
		"diff": diff, "init": "init.templatedir", "log": log, "reflog": log, "remote": "url.*insteadof", "show": log,
		"status": "status.*", "tag": "tag.gpgsign tag.sort",
	}[subcommand]
}

func parseSettings(source string) (settings []setting, err error) {
	err = gcfg.ReadWithCallback(strings.NewReader(source), func(section, subsection, name, value string, bare bool) error {
		if subsection != "" {
			subsection += "."
		}
		if name != "" {
			settings = append(settings, setting{strings.ToLower(section) + "." + subsection + strings.ToLower(name), value, bare})
		}
		return nil
	})
	return settings, err
}

func (g *git) readSettings(name string) []setting {
	source := text(g.readFile(name))
	g.reserveInScope(32 * len(source))
	settings, err := parseSettings(source)
	if err != nil {
		fatalf("bad config file %s: %v", name, err)
	}
	return settings
}

func (g *git) home() string { return cmp.Or(g.Getenv("HOME"), workspace.Home) }

func (g *git) userConfigDir() string {
	return g.Path(cmp.Or(g.Getenv("XDG_CONFIG_HOME"), g.home()+"/.config") + "/git")
}

func (g *git) globalConfig() string {
	return g.Path(cmp.Or(g.Getenv("GIT_CONFIG_GLOBAL"), g.home()+"/.gitconfig"))
}

func (g *git) loadSettings() {
	g.settings = nil
	if g.Getenv("GIT_CONFIG_GLOBAL") == "" {
		g.settings = g.readSettings(g.userConfigDir() + "/config")
	}
	if g.settings = append(g.settings, g.readSettings(g.globalConfig())...); g.gitDir != "" {
		g.settings = append(g.settings, g.readSettings(g.gitDir+"/config")...)
	}
	g.settings = append(g.settings, g.overrides...)
}

func (g *git) refuseSettings(subcommand string) {
	if g.Has("no-gpg-sign") {
		g.settings = append(g.settings, setting{key: "commit.gpgsign", value: "false"})
	}
	for _, s := range g.settings {
		for glob := range strings.FieldsSeq(unsupportedSettings(subcommand)) {
			if gnu.Match(glob, s.key) && g.enabled(s.key, false) {
				refuse("the setting " + s.key + ", which 'git -c " + s.key + "=false' turns off,")
			}
		}
	}
}

func (g *git) lookup(key string) (setting, bool) {
	for _, s := range slices.Backward(g.settings) {
		if s.key == key {
			return s, true
		}
	}
	return setting{}, false
}

func (g *git) setting(key string) string {
	s, _ := g.lookup(key)
	return s.value
}

func (s setting) isTrue() bool {
	return s.bare || !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(s.value))
}

func (g *git) enabled(key string, otherwise bool) bool {
	if s, found := g.lookup(key); found {
		return s.isTrue()
	}
	return otherwise
}

// splitKey cuts a key such as remote.origin.url into its three parts.
func (g *git) splitKey(key string) (section, subsection, name string) {
	parts := regexp.MustCompile(`^([a-zA-Z0-9-]+)\.(?:(.+)\.)?([a-zA-Z][a-zA-Z0-9-]*)$`).FindStringSubmatch(key)
	if parts == nil {
		g.failf("error: invalid key: %s\n", key)
	}
	return parts[1], parts[2], parts[3]
}

// canonicalKey lowers the case of all but the subsection.
func (g *git) canonicalKey(key string) string {
	section, _, name := g.splitKey(key)
	return strings.ToLower(section) + key[len(section):len(key)-len(name)] + strings.ToLower(name)
}

// editConfig removes the lines of a file whose keys match drop, and adds a setting unless
// key is empty. It edits lines, since go-git's encoder would lose the comments.
func (g *git) editConfig(file string, drop func(key string) bool, key, value string) {
	file = must(workspace.Resolve(g.FS, file))
	defer g.lock(file)()
	var kept []string
	header, place, replaced, wanted := "", -1, false, ""
	if key != "" {
		wanted = g.canonicalKey(key)
	}
	for line := range strings.Lines(text(g.readFile(file))) {
		line = strings.TrimSuffix(line, "\n") + "\n"
		if strings.HasPrefix(strings.TrimSpace(line), "[") {
			header = line
		}
		// The made-up last setting tells which section this is.
		found, err := parseSettings(header + line + "x\n")
		switch {
		case header == "":
		case err != nil || len(found) == 0 || strings.HasSuffix(line, "\\\n"):
			refuse("editing the line " + strings.TrimSpace(line) + " of " + file)
		case len(found) > 1 && drop(found[0].key):
			if found[0].key == wanted {
				place, replaced = len(kept), true
			}
			continue
		case !replaced && strings.TrimSpace(line) != "" && strings.TrimSuffix(found[len(found)-1].key, "x") == wanted[:strings.LastIndexByte(wanted, '.')+1]:
			place = len(kept) + 1
		}
		kept = append(kept, line)
	}
	if key != "" {
		section, subsection, name := g.splitKey(key)
		escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`).Replace
		if place < 0 {
			if subsection != "" {
				section += ` "` + escape(subsection) + `"`
			}
			kept = append(kept, "["+section+"]\n")
			place = len(kept)
		}
		if value = escape(value); strings.ContainsAny(value, "#;") || strings.TrimSpace(value) != value {
			value = `"` + value + `"`
		}
		kept = slices.Insert(kept, place, "\t"+name+" = "+value+"\n")
	}
	mode := fs.FileMode(0o666)
	if info := g.lstat(file); info != nil {
		mode = info.Mode().Perm() // it may be private, since it can hold a password
	}
	g.replace(file, mode, func(w io.Writer) { must(io.WriteString(w, strings.Join(kept, ""))) })
}

// set changes a setting of the repository.
func (g *git) set(key, value string) {
	g.editConfig(g.gitDir+"/config", func(k string) bool { return k == key }, key, value)
	g.loadSettings()
}

// dropSection removes the settings of a branch or a remote.
func (g *git) dropSection(section string) {
	g.editConfig(g.gitDir+"/config", func(k string) bool { return k[:strings.LastIndexByte(k, '.')] == section }, "", "")
}

func (g *git) configure() {
	file, writes := g.globalConfig(), g.Has("unset", "unset-all") || len(g.Operands) == 2 && !g.Has("get", "get-all", "get-regexp")
	if !g.Has("global") && (writes || g.Has("local")) {
		g.needRepository()
		file = path.Join(g.gitDir, "config")
	}
	if writes || g.Has("global", "local") {
		g.settings = g.readSettings(file)
	}
	if g.Has("l") {
		for _, s := range g.settings {
			if s.bare {
				g.printf("%s\n", s.key)
			} else {
				g.printf("%s=%s\n", s.key, s.value)
			}
		}
		return
	}
	g.needOperands(1, 2, "config [--global] KEY [VALUE]")
	if len(g.Operands) == 2 && g.Has("get", "get-all", "get-regexp", "unset", "unset-all") {
		refuse("a pattern for the value")
	}
	var matches func(key string) bool
	if g.Has("get-regexp") {
		matches = g.matcher(g.Operands[:1], true)
	} else {
		wanted := g.canonicalKey(g.Operands[0])
		matches = func(key string) bool { return key == wanted }
	}
	found := slices.DeleteFunc(slices.Clone(g.settings), func(s setting) bool { return !matches(s.key) })
	const exitNotOneValue = 5
	switch {
	case g.Has("add"):
		g.needOperands(2, 2, "config --add KEY VALUE")
		g.editConfig(file, func(string) bool { return false }, g.Operands[0], g.Operands[1])
	case writes && len(found) > 1 && !g.Has("unset-all"):
		g.notef("warning: %s has multiple values\n", found[0].key)
		exit(exitNotOneValue)
	case len(g.Operands) == 2:
		g.editConfig(file, matches, g.Operands[0], g.Operands[1])
	case writes && len(found) == 0:
		exit(exitNotOneValue)
	case writes:
		g.editConfig(file, matches, "", "")
	case len(found) == 0:
		exit(1)
	default:
		g.printSettings(found)
	}
}

func (g *git) printSettings(found []setting) {
	if !g.Has("get-all", "get-regexp") {
		found = found[len(found)-1:]
	}
	for _, s := range found {
		if g.Has("bool") {
			s.value = fmt.Sprint(s.isTrue())
		}
		if g.Has("get-regexp") {
			g.printf("%s ", s.key)
		}
		g.printf("%s\n", s.value)
	}
}

func (g *git) remote() {
	action, name := g.operand(0, ""), g.operand(1, "")
	key := "remote." + name + ".url"
	_, exists := g.lookup(key)
	switch {
	case action == "":
		g.listRemotes()
	case !slices.Contains([]string{"add", "get-url", "set-url", "remove", "rm"}, action):
		refuse("'git remote " + action + "'")
	case action == "add" && exists:
		g.notef("error: remote %s already exists.\n", name)
		exit(3)
	case action == "add":
		g.needOperands(3, 3, "remote add NAME URL")
		g.addRemote(name, g.Operands[2], "*")
	case !exists:
		g.notef("error: No such remote '%s'\n", name)
		exit(2)
	case action == "get-url":
		g.printf("%s\n", g.setting(key))
	case action == "set-url":
		g.needOperands(3, 3, "remote set-url NAME URL")
		g.set(key, g.Operands[2])
	default:
		g.dropSection("remote." + name)
		for _, s := range g.settings {
			if section, found := strings.CutSuffix(s.key, ".remote"); found && s.value == name && strings.HasPrefix(section, "branch.") {
				g.dropSection(section)
			}
		}
		for _, ref := range g.refs(remotes + name + "/") {
			g.deleteRef(ref)
		}
	}
}

func (g *git) addRemote(name, url, branch string) {
	checkRefName(remotes+name, "remote", name)
	g.set("remote."+name+".url", url)
	g.set("remote."+name+".fetch", "+"+heads+branch+":"+remotes+name+"/"+branch)
}

func (g *git) listRemotes() {
	for _, s := range slices.SortedFunc(slices.Values(g.settings), func(a, b setting) int { return strings.Compare(a.key, b.key) }) {
		if !gnu.Match("remote.*.url", s.key) {
			continue
		}
		name := strings.TrimSuffix(strings.TrimPrefix(s.key, "remote."), ".url")
		if g.Has("v") {
			g.printf("%s\t%s (fetch)\n%s\t%s (push)\n", name, s.value, name, cmp.Or(g.setting("remote."+name+".pushurl"), s.value))
		} else {
			g.printf("%s\n", name)
		}
	}
}
