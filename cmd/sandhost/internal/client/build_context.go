package client

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

const (
	// sentDockerfile is the Dockerfile's name in the upload, as it may lie outside the context, or come from stdin.
	sentDockerfile = ".sandhost-dockerfile"
	// maxDockerfileBytes is the server's limit.
	maxDockerfileBytes = 1 << 20
)

// buildContext is a folder that is ready to be sent for a build.
type buildContext struct {
	dir                    string
	dockerfile, ignoreFile []byte
	ignored                *patternmatcher.PatternMatcher
}

// openBuildContext reads the Dockerfile, which is stdin for "-" and the folder's own for "", and what to ignore.
func openBuildContext(dir, dockerfile string, stdin io.Reader) (_ *buildContext, err error) {
	c := &buildContext{}
	if info, err := os.Stat(dir); err != nil {
		return nil, fmt.Errorf("the build's context must be a folder: %w", err)
	} else if !info.IsDir() {
		return nil, fmt.Errorf("the build's context must be a folder, and %s is not; -f names the Dockerfile", dir)
	}
	if c.dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	ignoreFiles := []string{filepath.Join(dir, ".dockerignore")}
	if dockerfile == "" {
		dockerfile = filepath.Join(dir, "Dockerfile")
	}
	if dockerfile != "-" {
		file, err := os.Open(dockerfile)
		if err != nil {
			return nil, fmt.Errorf("reading the Dockerfile: %w", err)
		}
		defer file.Close()
		stdin, ignoreFiles = file, []string{dockerfile + ".dockerignore", ignoreFiles[0]}
	}
	if c.dockerfile, err = io.ReadAll(io.LimitReader(stdin, maxDockerfileBytes+1)); err != nil {
		return nil, fmt.Errorf("reading the Dockerfile: %w", err)
	} else if len(c.dockerfile) > maxDockerfileBytes {
		return nil, fmt.Errorf("the Dockerfile has more than %d bytes, which is the limit", maxDockerfileBytes)
	}
	for _, name := range ignoreFiles {
		if c.ignoreFile, err = os.ReadFile(name); err == nil {
			break
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if bytes.IndexByte(c.ignoreFile, 0) >= 0 {
		return nil, errors.New(".dockerignore has NUL bytes, as UTF-16 does; save it as UTF-8")
	}
	patterns, err := ignorefile.ReadAll(bytes.NewReader(c.ignoreFile))
	if err == nil {
		c.ignored, err = patternmatcher.New(patterns)
	}
	if err != nil {
		return nil, fmt.Errorf(".dockerignore cannot be used: %w", err)
	}
	return c, nil
}

// write writes the context as a tar. After an error the tar has no end, so the server builds nothing of it.
func (c *buildContext) write(to io.Writer) error {
	buffered := bufio.NewWriterSize(to, 64<<10)
	w := tar.NewWriter(buffered)
	for name, text := range map[string]string{
		sentDockerfile:                   string(c.dockerfile),
		sentDockerfile + ".dockerignore": string(c.ignoreFile) + "\n" + sentDockerfile + "*\n",
	} {
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))}); err != nil {
			return err
		} else if _, err := io.WriteString(w, text); err != nil {
			return err
		}
	}
	if err := c.writeFolder(w, "", patternmatcher.MatchInfo{}, func() error { return nil }); err != nil {
		return err
	}
	return errors.Join(w.Close(), buffered.Flush())
}

// writeFolder writes what is in a folder. It calls writeParents first, as an ignored folder is sent only for an exception in it.
func (c *buildContext) writeFolder(w *tar.Writer, dir string, parent patternmatcher.MatchInfo, writeParents func() error) error {
	entries, err := os.ReadDir(filepath.Join(c.dir, dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, written := path.Join(dir, entry.Name()), false
		write := func() error {
			if written {
				return nil
			} else if err := writeParents(); err != nil {
				return err
			}
			written = true
			return c.writeEntry(w, name)
		}
		ignored, info, err := c.ignored.MatchesUsingParentResults(name, parent)
		if err == nil && !ignored && !strings.HasPrefix(name, sentDockerfile) {
			err = write()
		}
		if err == nil && entry.IsDir() && (!ignored || c.mayHaveException(name)) {
			err = c.writeFolder(w, name, info, write)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mayHaveException reports whether a pattern with "!" could match something in a folder.
func (c *buildContext) mayHaveException(dir string) bool {
	for _, pattern := range c.ignored.Patterns() {
		fixed := pattern.String()
		if i := strings.IndexAny(fixed, `*?[\`); i >= 0 {
			fixed = fixed[:i]
		}
		if pattern.Exclusion() && (strings.HasPrefix(fixed, dir+"/") || strings.HasPrefix(dir+"/", fixed)) {
			return true
		}
	}
	return false
}

// writeEntry writes a file, a folder or a symlink. It leaves out sockets and devices.
func (c *buildContext) writeEntry(w *tar.Writer, name string) error {
	local := filepath.Join(c.dir, name)
	info, err := os.Lstat(local)
	if err != nil || info.Mode()&(fs.ModeSocket|fs.ModeDevice) != 0 {
		return err
	}
	var target string
	if info.Mode()&fs.ModeSymlink != 0 {
		if target, err = os.Readlink(local); err != nil {
			return err
		}
	}
	h, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	h.Name, h.Uid, h.Gid, h.Uname, h.Gname = name, 0, 0, "", ""
	h.ModTime = h.ModTime.Truncate(time.Second) // rounding could put it in the future
	if err := w.WriteHeader(h); err != nil || !info.Mode().IsRegular() {
		return err
	}
	file, err := os.Open(local)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err = io.CopyN(w, file, h.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s changed while it was read", local)
	}
	return err
}
