package pdktest

import (
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// expandBraces turns "a{b,c}" into "ab" and "ac".
func expandBraces(glob string) (globs []string) {
	open := strings.LastIndex(glob, "{")
	if open < 0 || strings.HasSuffix(glob[:open], `\`) {
		return []string{glob}
	}
	choices, rest, closed := strings.Cut(glob[open+1:], "}")
	if !closed {
		return []string{"["} // which is malformed too
	}
	for choice := range strings.SplitSeq(choices, ",") {
		globs = append(globs, expandBraces(glob[:open]+choice+rest)...)
	}
	return globs
}

func matchGlob(glob, name string) bool {
	return slices.ContainsFunc(expandBraces(strings.ReplaceAll(glob, "[!", "[^")), func(glob string) bool {
		return matchSegments(strings.Split(glob, "/"), strings.Split(name, "/"))
	})
}

func matchSegments(globs, names []string) bool {
	switch {
	case len(globs) == 0:
		return len(names) == 0
	case globs[0] == "**":
		return matchSegments(globs[1:], names) || len(names) > 0 && matchSegments(globs, names[1:])
	case len(names) == 0:
		return false
	}
	matched, _ := path.Match(globs[0], names[0]) // checkFilter reports a malformed glob
	return matched && matchSegments(globs[1:], names[1:])
}

// matchAny takes a glob without a slash as one for a name at any depth.
func matchAny(globs []string, rel string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		if glob = strings.TrimSuffix(glob, "/"); !strings.Contains(glob, "/") {
			return matchGlob(glob, path.Base(rel))
		}
		return matchGlob(strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/"), rel)
	})
}

func checkFilter(f abi.Filter) error {
	for _, glob := range slices.Concat(f.Include, f.Exclude, []string{f.Pattern}) {
		for _, expanded := range expandBraces(glob) {
			if _, err := path.Match(expanded, ""); err != nil {
				return abi.Errorf(abi.CodeInvalid, "invalid argument: the glob %.80q has an unmatched bracket, brace or backslash", glob)
			}
		}
	}
	return nil
}

// filterKeeps reports whether a filter keeps the entry at a path below its folder.
func filterKeeps(f abi.Filter, rel string, kind abi.FileType) bool {
	segments := strings.Split(strings.Join(slices.Concat(f.Include, []string{f.Pattern}), "/"), "/")
	for at := rel; at != "."; at = path.Dir(at) {
		name := path.Base(at)
		asksForName := func(glob string) bool { return strings.HasPrefix(glob, ".") && matchGlob(glob, name) }
		if matchAny(f.Exclude, at) || f.SkipHidden && name[0] == '.' && !slices.ContainsFunc(segments, asksForName) {
			return false
		}
	}
	hasSuffix := func(suffix string) bool { return strings.HasSuffix(strings.ToLower(rel), strings.ToLower(suffix)) }
	return (f.Depth <= 0 || strings.Count(rel, "/") < f.Depth) &&
		(f.Pattern == "" || matchGlob(f.Pattern, rel)) &&
		(len(f.Include) == 0 || matchAny(f.Include, rel)) &&
		(len(f.Suffixes) == 0 || kind == abi.TypeDir || slices.ContainsFunc(f.Suffixes, hasSuffix))
}
