package workspace

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Limits on globs. Matching tries each combination of alternatives.
const (
	maxGlobs        = 64
	maxGlob         = 1 << 10
	maxBraces       = 4
	maxAlternatives = 32
)

// Filter chooses among what is below a folder, by paths relative to it. In
// Include and Exclude, a glob without a slash is for a name at any depth.
type Filter struct {
	// Depth is 1 for the folder's own entries; 0 means any.
	Depth int
	// Pattern is a glob for the whole path.
	Pattern string
	Include []string
	// Exclude also keeps a folder from being entered.
	Exclude []string
	// Suffixes keeps only the files whose names end in one, in any letter case.
	Suffixes []string
	// SkipHidden leaves out names that start with a dot, unless a glob has that dot too.
	SkipHidden bool
}

// check fails with [ErrArgument] for a glob that is malformed or too costly.
func (f Filter) check() error {
	if max(len(f.Include), len(f.Exclude), len(f.Suffixes)) > maxGlobs {
		return fmt.Errorf("%w: a list may have at most %d patterns", ErrArgument, maxGlobs)
	}
	for _, glob := range slices.Concat(f.Include, f.Exclude, []string{f.Pattern}) {
		if len(glob) > maxGlob || strings.Count(glob, "{") > maxBraces || strings.Count(glob, ",") > maxAlternatives {
			return fmt.Errorf("%w: the glob %.80q has more than %d bytes, %d braces or %d commas", ErrArgument, glob, maxGlob, maxBraces, maxAlternatives)
		}
		if !doublestar.ValidatePattern(glob) {
			return fmt.Errorf("%w: the glob %.80q has an unmatched bracket, brace or backslash", ErrArgument, glob)
		}
	}
	return nil
}

func matchesAny(globs []string, rel string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		if glob = strings.TrimSuffix(glob, "/"); !strings.Contains(glob, "/") {
			return doublestar.MatchUnvalidated(glob, path.Base(rel))
		}
		return doublestar.MatchUnvalidated(strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/"), rel)
	})
}

// bars reports whether an entry is left out, with all below it.
func (f Filter) bars(rel string) bool {
	base := path.Base(rel)
	return isDraft(base) || f.SkipHidden && base[0] == '.' && !f.asksFor(base) || matchesAny(f.Exclude, rel)
}

// asksFor reports whether a glob spells out the dot of a hidden name.
func (f Filter) asksFor(base string) bool {
	for _, glob := range append(slices.Clip(f.Include), f.Pattern) {
		for segment := range strings.SplitSeq(glob, "/") {
			if matched, _ := doublestar.Match(segment, base); matched && strings.HasPrefix(segment, ".") {
				return true
			}
		}
	}
	return false
}

// enters reports whether anything below a folder could be kept.
func (f Filter) enters(rel string) bool {
	names := strings.Split(rel, "/")
	if f.Depth > 0 && len(names) >= f.Depth {
		return false
	}
	if f.Pattern == "" {
		return true
	}
	segments := strings.Split(f.Pattern, "/")
	for i, name := range names {
		switch segment := segments[i]; {
		case segment == "**", len(segments) > 1 && strings.ContainsAny(segment, `{[\`): // these may hold a slash
			return true
		case i == len(segments)-1, !doublestar.MatchUnvalidated(segment, name):
			return false
		}
	}
	return true
}

// keeps reports whether an entry that is not barred belongs in the result.
func (f Filter) keeps(rel string, isDir bool) bool {
	hasSuffix := func(suffix string) bool { return strings.HasSuffix(strings.ToLower(rel), strings.ToLower(suffix)) }
	return (f.Pattern == "" || doublestar.MatchUnvalidated(f.Pattern, rel)) &&
		(len(f.Include) == 0 || matchesAny(f.Include, rel)) &&
		(len(f.Suffixes) == 0 || isDir || slices.ContainsFunc(f.Suffixes, hasSuffix))
}
