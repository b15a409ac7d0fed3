package dockerfile

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"path"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

// watchedReader remembers its last error.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (n int, _ error) {
	n, r.err = r.Reader.Read(p)
	return n, r.err
}

// openContext reads a build's context. It returns the Dockerfile, and the files that .dockerignore leaves.
func openContext(ctx context.Context, body io.Reader, dockerfile string, s *spool) (*archive, []byte, error) {
	upload := &watchedReader{Reader: body}
	a, err := readArchive(ctx, upload, s)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](upload.err); tooLarge {
		return nil, nil, upload.err
	} else if errors.Is(err, errNoArchive) {
		return nil, nil, invalid("the body must be a tar archive of the build's context, with the Dockerfile in it")
	} else if err != nil {
		return nil, nil, err
	}
	text, err := readFile(a, dockerfile, maxDockerfileBytes)
	if err != nil {
		return nil, nil, invalid("%v", err)
	} else if text == nil {
		return nil, nil, invalid("the build's context has no file %.200q", dockerfile)
	}
	ignored, err := readIgnoreFile(a, dockerfile)
	if err == nil {
		err = a.trim("/", ignored, patternmatcher.MatchInfo{})
	}
	if err != nil {
		return nil, nil, invalid(".dockerignore cannot be used: %v", err)
	}
	clear(a.sorted)
	a.ignored = ignored
	return a, text, nil
}

// readIgnoreFile reads the Dockerfile's own list of what to ignore, or else the context's.
func readIgnoreFile(a *archive, dockerfile string) (*patternmatcher.PatternMatcher, error) {
	text, err := readFile(a, dockerfile+".dockerignore", maxDockerfileBytes)
	if err == nil && text == nil {
		text, err = readFile(a, ".dockerignore", maxDockerfileBytes)
	}
	if err != nil {
		return nil, err
	} else if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it has NUL bytes, as UTF-16 does; save it as UTF-8")
	}
	patterns, err := ignorefile.ReadAll(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	return patternmatcher.New(patterns)
}

// trim makes a folder of an archive into one of a context: it drops what is ignored, and gives the rest to root.
func (a *archive) trim(dir string, ignored *patternmatcher.PatternMatcher, parent patternmatcher.MatchInfo) error {
	for base, n := range a.folders[dir] {
		name := path.Join(dir, base)
		drop, info, err := ignored.MatchesUsingParentResults(name[1:], parent)
		if err == nil && n.isFolder() {
			err = a.trim(name, ignored, info)
		}
		if err != nil {
			return err
		}
		n.uid, n.gid, n.implied = 0, 0, false
		if drop && len(a.folders[name]) == 0 {
			delete(a.folders[dir], base)
			delete(a.folders, name)
		}
		if c, ok := n.content.(*spooled); ok {
			c.xattrs = nil // they are the client's, such as its SELinux labels
		}
	}
	return nil
}

// ignores reports whether a context's .dockerignore lists a path.
func (a *archive) ignores(name string) bool {
	if a.ignored == nil {
		return false
	}
	listed, _ := a.ignored.MatchesOrParentMatches(name[1:]) // a bad pattern lists nothing
	return listed
}
