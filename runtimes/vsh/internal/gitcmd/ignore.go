package gitcmd

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// rule is a line of a .gitignore or .gitattributes file.
type rule struct {
	// glob matches paths from the folder of the file, whose path from the top is dir.
	dir, glob            string
	negated, foldersOnly bool
	attributes           []string
	source, text         string
	line                 int
}

func (r *rule) ignores() bool { return r != nil && !r.negated }

// rulesIn returns the rules of a file, whose patterns start at dir. go-git's own matcher
// lacks [!a], and takes "a/**" to match the folder a itself.
func (g *git) rulesIn(file, dir string) []rule {
	rules, known := g.ignores[file]
	if known {
		return rules
	}
	defer g.scope()()
	g.reserve(entryBytes + len(file))
	for i, line := range strings.Split(text(g.readFile(file)), "\n") {
		r := rule{dir: dir, source: strings.TrimPrefix(file, g.root+"/"), line: i + 1}
		if fields := strings.Fields(line); strings.HasSuffix(file, "attributes") && len(fields) > 0 {
			line, r.attributes = fields[0], fields[1:]
		}
		if !strings.HasSuffix(line, `\ `) {
			line = strings.TrimRight(line, " ")
		}
		if r.text = line; line == "" || line[0] == '#' {
			continue
		}
		g.reserve(2*entryBytes + 3*len(line) + 16*len(r.attributes))
		line, r.negated = strings.CutPrefix(line, "!")
		if line, r.foldersOnly = strings.CutSuffix(line, "/"); !strings.Contains(line, "/") {
			line = "**/" + line
		} else if strings.HasSuffix(line, "/**") {
			line += "/*"
		}
		r.glob = strings.ReplaceAll(strings.ReplaceAll(strings.TrimPrefix(line, "/"), `\{`, "{"), "{", `\{`)
		rules = append(rules, r)
	}
	g.ignores[file] = rules
	return rules
}

// rulesFor returns the rules that match a path, in the files of a name above it. The strongest comes last.
func (g *git) rulesFor(name string, isDir bool, file string, before, after []rule) (found []rule) {
	lists := [][]rule{before, g.rulesIn(path.Join(g.root, file), "")}
	for _, dir := range parents(name) {
		lists = append(lists, g.rulesIn(path.Join(g.root, dir, file), dir+"/"))
	}
	for _, rules := range append(lists, after) {
		for _, r := range rules {
			check(g.Err())
			if (isDir || !r.foldersOnly) && doublestar.MatchUnvalidated(r.glob, name[len(r.dir):]) {
				found = append(found, r)
			}
		}
	}
	return found
}

// ignoredBy returns the rule that decides about a path itself, whatever is true of the folders above it, or nil.
func (g *git) ignoredBy(name string, isDir bool) *rule {
	personal := g.userConfigDir() + "/ignore"
	if file := g.setting("core.excludesfile"); strings.HasPrefix(file, "~/") {
		personal = g.home() + file[1:]
	} else if file != "" {
		personal = g.Path(file)
	}
	found := g.rulesFor(name, isDir, ".gitignore", slices.Concat(g.rulesIn(personal, ""), g.rulesIn(g.gitDir+"/info/exclude", "")), nil)
	if len(found) == 0 {
		return nil
	}
	return &found[len(found)-1]
}

// ignoredAt returns the outermost part of a path that is ignored, or else the whole path, with the rule that decides.
func (g *git) ignoredAt(name string) (string, *rule) {
	for _, dir := range parents(name) {
		if r := g.ignoredBy(dir, true); r.ignores() {
			return dir, r
		}
	}
	info := g.lstat(path.Join(g.root, name))
	return name, g.ignoredBy(name, info != nil && info.IsDir())
}

func (g *git) checkIgnore() {
	if len(g.Operands) == 0 {
		fatalf("no path specified")
	}
	index, found := g.readIndex(), false
	for _, given := range g.Operands {
		name := g.inTree(given)
		if strings.HasSuffix(given, "/") {
			name += "/"
		}
		if _, r := g.ignoredAt(name); (r.ignores() || r != nil && g.Has("v")) && !index[name].exists() {
			if found = true; g.Has("v") {
				g.sayf("%s:%d:%s\t", r.source, r.line, r.text)
			}
			g.sayf("%s\n", g.quote(given))
		}
	}
	if !found {
		exit(1)
	}
}

// attributes returns those of a path. One that is set is "true", and one that is unset "false".
func (g *git) attributes(name string) map[string]string {
	found := map[string]string{}
	for _, r := range g.rulesFor(name, false, ".gitattributes", nil, g.rulesIn(g.gitDir+"/info/attributes", "")) {
		for _, attribute := range r.attributes {
			switch key, value, hasValue := strings.Cut(attribute, "="); {
			case hasValue:
				found[key] = value
			case key == "binary":
				found["text"], found["diff"] = "false", "false"
			case key[0] == '-':
				found[key[1:]] = "false"
			case key[0] == '!':
				delete(found, key[1:])
			default:
				found[key] = "true"
			}
		}
	}
	return found
}

// lineEndings says whether a file is stored with LF, whether only because it looks
// like text, and whether it has CRLF in the working tree.
func (g *git) lineEndings(name string, data []byte) (converted, guessed, crlf bool) {
	attributes := g.attributes(name)
	if filter := attributes["filter"]; g.setting("filter."+filter+".clean") != "" || attributes["ident"] == "true" || attributes["working-tree-encoding"] != "" {
		refuse("the filter that .gitattributes sets for " + name)
	}
	mode, eol, automatic := attributes["text"], attributes["eol"], g.enabled("core.autocrlf", false)
	guessed = mode == "auto" || mode == "" && eol == "" && automatic
	converted = guessed && !isBinary(data) || !guessed && mode != "false" && mode+eol != ""
	return converted, guessed, eol == "crlf" || eol == "" && automatic && g.setting("core.autocrlf") != "input"
}

func isBinary(data []byte) bool {
	const looked = 8000
	return bytes.IndexByte(data[:min(len(data), looked)], 0) >= 0
}
