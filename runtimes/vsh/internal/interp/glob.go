package interp

import (
	"io/fs"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/pattern"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
	"github.com/sandhost/sandhost/workspace"
)

const (
	// patternSpecial is what must be escaped to be text in a pattern.
	patternSpecial = `\*?[]()|+@!^-#%:`
	// A shell keeps this many compiled patterns, each of at most this length.
	cachedPatterns, cachedLength = 64, 256
	// maxPath is Linux's limit on a path, which bounds a glob's depth too.
	maxPath = 4096
)

type patternKey struct {
	src  string
	mode pattern.Mode
}

func (sh *Shell) pattern(w *script.Word, mode pattern.Mode) *pattern.Pattern {
	return sh.compile(sh.escaped(w, patternSpecial), mode)
}

func (sh *Shell) compile(src string, mode pattern.Mode) *pattern.Pattern {
	if sh.options.has(optExtglob) {
		mode |= pattern.Extended
	}
	if (strings.ContainsAny(src, "?[") || !isASCII(src)) && sh.byteLocale() {
		mode |= pattern.Bytes
	}
	if len(src) > cachedLength {
		if !sh.fits(int64(len(src)) * 2 * stringCost) {
			src = ""
		}
		return pattern.Compile(src, mode)
	}
	key := patternKey{src, mode}
	p := sh.patterns[key]
	if p == nil {
		if sh.patterns == nil || len(sh.patterns) == cachedPatterns {
			sh.patterns = map[patternKey]*pattern.Pattern{}
		}
		p = pattern.Compile(src, mode)
		sh.patterns[key] = p
	}
	return p
}

func (sh *Shell) caseMode() pattern.Mode {
	if sh.options.has(optNocasematch) {
		return pattern.Fold
	}
	return 0
}

// matches is the test of case and [[ ]].
func (sh *Shell) matches(s string, w *script.Word, mode pattern.Mode) bool {
	if mode |= sh.caseMode(); w.Plain && mode&pattern.Fold == 0 {
		return s == w.Text
	}
	return sh.pattern(w, mode).Match(s, sh.halted)
}

// globber is one search for files.
type globber struct {
	*Shell
	files   view
	matches []string
	size    int64
}

// segment is a pattern for one name in a path. It is nil for **.
type segment = *pattern.Pattern

func (sh *Shell) segments(src string) (segments []segment, wild bool) {
	var mode pattern.Mode
	if sh.options.has(optNocaseglob) {
		mode = pattern.Fold
	}
	for name := range strings.SplitSeq(strings.ReplaceAll(src, `\/`, "/"), "/") {
		if name == "**" && sh.options.has(optGlobstar) {
			if wild = true; len(segments) == 0 || segments[len(segments)-1] != nil {
				segments = append(segments, nil)
			}
			continue
		}
		p := sh.compile(name, mode)
		_, literal := p.Literal()
		segments, wild = append(segments, p), wild || !literal
	}
	return segments, wild
}

// glob returns the files that match, in order, and whether src has a wildcard at all.
func (sh *Shell) glob(src string) (matches []string, wild bool) {
	if strings.Count(src, "/") > maxPath {
		return nil, false
	}
	segments, wild := sh.segments(src)
	if !wild {
		return nil, false
	}
	g := globber{Shell: sh, files: sh.view()}
	g.search("", segments, true)
	if ignore := sh.get("GLOBIGNORE"); ignore != "" {
		g.ignore(ignore)
	}
	slices.Sort(g.matches)
	return g.matches, true
}

func (g *globber) found(name string) {
	if g.size += int64(len(name)) + stringCost; name != "" && g.fits(g.size) {
		g.matches = append(g.matches, name)
	}
}

func (g *globber) list(prefix string) []fs.DirEntry {
	entries, _ := workspace.ReadDir(g.files, g.path(prefix+".")) // what cannot be read has no matches
	return entries
}

func (g *globber) isDir(name string) bool {
	info, err := g.files.Stat(g.path(name))
	return err == nil && info.IsDir()
}

// search looks under prefix, which is empty or ends in a slash. It is spelled
// out in the pattern if no wildcard has come yet.
func (g *globber) search(prefix string, segments []segment, spelled bool) {
	if g.halted() || len(prefix) > maxPath {
		return
	}
	p, rest := segments[0], segments[1:]
	if p == nil {
		if len(rest) == 0 && spelled && g.isDir(prefix) {
			g.found(prefix)
		} else if len(rest) == 0 && !spelled {
			g.found(strings.TrimSuffix(prefix, "/"))
		}
		g.descendants(prefix, rest)
		return
	}
	if name, ok := p.Literal(); ok {
		if len(rest) > 0 {
			g.search(prefix+name+"/", rest, spelled)
		} else if _, err := g.files.Lstat(g.path(prefix + name)); err == nil {
			g.found(prefix + name)
		}
		return
	}
	try := func(name string, maybeDir bool) {
		switch {
		case !p.Match(name, g.halted):
		case len(rest) == 0:
			g.found(prefix + name)
		case maybeDir && g.isDir(prefix+name):
			g.search(prefix+name+"/", rest, false)
		}
	}
	dotted := p.NamesDot()
	if dotted && !g.options.has(optGlobskipdots) && g.get("GLOBIGNORE") == "" {
		try(".", true)
		try("..", true)
	}
	for _, entry := range g.list(prefix) {
		if name := entry.Name(); name[0] != '.' || dotted || g.options.has(optDotglob) {
			try(name, !entry.Type().IsRegular())
		}
	}
}

// descendants is **, which enters no symlink.
func (g *globber) descendants(prefix string, rest []segment) {
	if g.halted() || len(prefix) > maxPath {
		return
	}
	if len(rest) > 0 {
		g.search(prefix, rest, false)
	}
	for _, entry := range g.list(prefix) {
		name := prefix + entry.Name()
		if entry.Name()[0] == '.' && !g.options.has(optDotglob) {
			continue
		}
		if len(rest) == 0 {
			g.found(name)
		}
		if entry.IsDir() {
			g.descendants(name+"/", rest)
		} else if len(rest) == 1 && entry.Type() == fs.ModeSymlink && g.isDir(name) {
			if last, ok := rest[0].Literal(); ok && last == "" {
				g.found(name + "/")
			}
		}
	}
}

// ignore drops the matches that GLOBIGNORE names. A colon within brackets parts nothing.
func (g *globber) ignore(list string) {
	for start, depth, i := 0, 0, 0; i <= len(list) && !g.halted(); i++ {
		switch {
		case i == len(list) || list[i] == ':' && depth == 0:
			names := strings.Split(list[start:i], "/")
			g.matches = slices.DeleteFunc(g.matches, func(match string) bool {
				// As in bash, a final star takes in slashes too.
				parts := strings.Split(match, "/")
				if strings.HasSuffix(list[start:i], "*") {
					parts = strings.SplitN(match, "/", len(names))
				}
				return slices.EqualFunc(names, parts, func(src, name string) bool { return g.compile(src, 0).Match(name, g.halted) })
			})
			start = i + 1
		case list[i] == '[':
			depth++
		case list[i] == ']' && depth > 0:
			depth--
		}
	}
}
