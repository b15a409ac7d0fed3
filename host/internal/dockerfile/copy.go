package dockerfile

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"
	"github.com/moby/patternmatcher"
	"github.com/moby/sys/user"

	"github.com/sandhost/sandhost/host/internal/image"
)

// copyFiles is a COPY or an ADD.
type copyFiles struct {
	// from is nil for the build's context.
	from    *origin
	sources []copySource
	// dest is absolute. A slash at its end says that it is a folder.
	dest    string
	chown   string
	mode    modeChange
	exclude *patternmatcher.PatternMatcher
	parents bool
	// unpackFiles and unpackURLs say which archives are unpacked.
	unpackFiles, unpackURLs bool
	checksum                *checksum
}

// copySource is a path, a pattern, a URL or a heredoc.
type copySource struct {
	name    string
	isURL   bool
	heredoc *string
}

func (p *program) compileCopy(in *instruction) (action, error) {
	flags, err := p.expandAll([]string{in.args[len(in.args)-1], in.flag("chown"), in.flag("chmod"), in.flag("checksum")}, p.vars)
	if err != nil {
		return nil, err
	}
	dest, isAdd := flags[0], in.keyword == "ADD"
	c := &copyFiles{
		dest: p.abs(dest), chown: flags[1], parents: in.flag("parents") == "true",
		unpackFiles: isAdd && in.flag("unpack") != "false", unpackURLs: in.flag("unpack") == "true",
	}
	if dest == "" || strings.HasSuffix(dest, "/") || path.Base(dest) == "." {
		c.dest += "/"
	}
	if c.mode, err = parseMode(flags[2]); err != nil {
		return nil, err
	}
	if patterns, err := p.expandAll(in.flags["exclude"], p.vars); err != nil {
		return nil, err
	} else if len(patterns) > 0 {
		if c.exclude, err = patternmatcher.New(patterns); err != nil {
			return nil, fmt.Errorf("--exclude: %w", err)
		}
	}
	if in.flags["from"] != nil {
		from, err := p.source(in.flag("from"))
		c.from = &from
		if err != nil {
			return nil, err
		}
	}
	if c.sources, err = p.compileSources(in); err != nil {
		return nil, err
	}
	if flags[3] != "" {
		if len(c.sources) != 1 || !c.sources[0].isURL {
			return nil, errors.New("--checksum needs one source, which is a URL")
		}
		c.checksum, err = parseChecksum(flags[3])
	}
	return c, err
}

func (p *program) compileSources(in *instruction) (sources []copySource, err error) {
	heredocs := in.heredocs
	for _, word := range in.args[:len(in.args)-1] {
		var source copySource
		if len(heredocs) > 0 && parser.MustParseHeredoc(word) != nil {
			text := heredocText(heredocs[0])
			if heredocs[0].Expand {
				lexer := shell.NewLex('\\')
				lexer.SkipProcessQuotes = true
				text, err = expandWord(lexer, text, p.vars)
			}
			source.name, source.heredoc, heredocs = path.Base(heredocs[0].Name), &text, heredocs[1:]
		} else {
			source.name, err = p.expand(word, p.vars)
			source.isURL = strings.HasPrefix(source.name, "http://") || strings.HasPrefix(source.name, "https://")
		}
		switch {
		case err != nil:
			return nil, err
		case in.keyword == "ADD" && gitSource.MatchString(source.name):
			return nil, errGitSource
		case in.keyword == "COPY" && source.isURL:
			return nil, errors.New("COPY takes no URL; use ADD")
		}
		sources = append(sources, source)
	}
	if len(heredocs) > 0 {
		return nil, errors.New("a heredoc can only be a source, and is written with no space, as in <<EOF")
	}
	return sources, nil
}

func heredocText(h parser.Heredoc) string {
	if h.Chomp {
		return parser.ChompHeredocContent(h.Content)
	}
	return h.Content
}

// matches returns the paths that a source names. Only a pattern may name none.
func (c *copyFiles) matches(from tree, source string) ([]string, error) {
	name := path.Join("/", source)
	if hasWildcard(name) {
		return (&globber{tree: from, deep: c.parents}).glob("/", strings.Split(name[1:], "/"))
	}
	_, n, err := follow(from, name)
	if err == nil && n == nil {
		err = errNotFound(from, source, c.from)
	}
	return []string{name}, err
}

func errNotFound(files tree, name string, from *origin) error {
	if from != nil {
		return fmt.Errorf("%.200q is not in the stage or image that it is taken from", name)
	} else if a, ok := files.(*archive); ok && a.ignores(path.Join("/", name)) {
		return fmt.Errorf("%.200q is not in the build's context, as .dockerignore leaves it out", name)
	}
	return fmt.Errorf("%.200q is not in the build's context", name)
}

// checkContext finds a source that the context lacks, before any step has run.
func (c *copyFiles) checkContext(files tree) error {
	for _, source := range c.sources {
		if c.from == nil && !source.isURL && source.heredoc == nil {
			if _, err := c.matches(files, source.name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *copyFiles) apply(ctx context.Context, b *builder, img *image.Image) (*image.Image, error) {
	d, err := c.plan(ctx, b, b.filesOf(ctx, c.from), b.browse(ctx, img))
	if err != nil {
		return nil, err
	}
	return b.commit(ctx, img, d)
}

// plan returns the layer that copies the sources in from over the files in below.
func (c *copyFiles) plan(ctx context.Context, b *builder, from, below tree) (*draft, error) {
	cp := copier{from: from, to: newDraft(below), mode: c.mode, exclude: c.exclude}
	if c.chown != "" {
		o, err := findOwner(below, c.chown)
		cp.owner = &o
		if err != nil {
			return nil, err
		}
	}
	for _, source := range c.sources {
		var n *node
		var err error
		switch {
		case source.heredoc != nil:
			if n, err = b.spool.add(source.name, 0o644, strings.NewReader(*source.heredoc), nil); err == nil {
				err = cp.file(n.name, n, c.dest, len(c.sources) > 1)
			}
		case source.isURL:
			if n, err = b.download(ctx, source.name, c.checksum); err == nil {
				err = c.addFile(ctx, b, cp, n.name, n, c.unpackURLs, len(c.sources) > 1)
			}
		default:
			err = c.addPaths(ctx, b, cp, source.name)
		}
		if err != nil {
			return nil, err
		}
	}
	return cp.to, nil
}

// addPaths copies what a path or a pattern names. A source that is a symlink stands for what it leads to.
func (c *copyFiles) addPaths(ctx context.Context, b *builder, cp copier, source string) error {
	matches, err := c.matches(cp.from, source)
	if err != nil {
		return err
	}
	for _, match := range matches {
		if c.parents {
			if err := c.addWithParents(cp, source, match); err != nil {
				return err
			}
			continue
		}
		resolved, n, err := follow(cp.from, match)
		switch {
		case err != nil:
		case n == nil:
			err = errNotFound(cp.from, resolved, c.from)
		case n.isFolder():
			err = cp.folder(resolved, c.dest)
		default:
			err = c.addFile(ctx, b, cp, path.Base(match), n, c.unpackFiles, len(matches) > 1 || len(c.sources) > 1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addWithParents copies one match of a source for --parents. The folders before a "/./" in the source are left out.
func (c *copyFiles) addWithParents(cp copier, source, match string) error {
	parts, dropped := strings.Split(match[1:], "/"), 0
	if before, _, ok := strings.Cut(source, "/./"); ok && path.Join("/", before) != "/" {
		dropped = min(strings.Count(path.Join("/", before), "/"), len(parts))
	}
	root, _, err := follow(cp.from, path.Join(parts[:dropped]...))
	if err != nil {
		return err
	}
	return cp.withParents(root, path.Join(parts[dropped:]...), c.dest)
}

// addFile copies a file or, if it may and the file is a tar archive, what is in it.
func (c *copyFiles) addFile(ctx context.Context, b *builder, cp copier, name string, n *node, unpack, several bool) error {
	if unpack && n.kind == tar.TypeReg {
		data, _, err := n.content.open()
		if err != nil {
			return err
		}
		if files, err := readArchive(ctx, data, b.spool); err == nil {
			cp.from = files
			return cp.folder("/", c.dest)
		} else if !errors.Is(err, errNoArchive) {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return cp.file(name, n, c.dest, several)
}

// makeFolder is a WORKDIR.
type makeFolder struct {
	path string
	// owner is the stage's USER.
	owner string
}

func (m *makeFolder) apply(ctx context.Context, b *builder, img *image.Image) (*image.Image, error) {
	d := newDraft(b.browse(ctx, img))
	_, existing, err := d.resolve(m.path)
	if err != nil || existing.isFolder() {
		return img, err
	}
	var o owner
	if m.owner != "" {
		if o, err = findOwner(d.below, m.owner); err != nil {
			return nil, err
		}
	}
	if _, err := d.makeFolder(m.path, o); err != nil {
		return nil, err
	}
	return b.commit(ctx, img, d)
}

// maxAccountBytes bounds an image's /etc/passwd and /etc/group.
const maxAccountBytes = 16 << 20

// findOwner looks up USER or USER:GROUP in an image. A number alone is the group too, and a name has its own group.
func findOwner(files tree, spec string) (o owner, err error) {
	userName, groupName, _ := strings.Cut(spec, ":")
	if id, err := strconv.ParseUint(userName, 10, 31); err == nil {
		o = owner{int(id), int(id)}
	} else if userName != "root" && userName != "" {
		users, err := readAccounts(files, "/etc/passwd", user.ParsePasswd)
		i := slices.IndexFunc(users, func(u user.User) bool { return u.Name == userName })
		if err != nil || i < 0 {
			return o, errors.Join(err, fmt.Errorf("the image's /etc/passwd has no user %.64q", userName))
		}
		o = owner{users[i].Uid, users[i].Gid}
	}
	if id, err := strconv.ParseUint(groupName, 10, 31); err == nil || groupName == "root" {
		o.gid = int(id)
	} else if groupName != "" {
		groups, err := readAccounts(files, "/etc/group", user.ParseGroup)
		i := slices.IndexFunc(groups, func(g user.Group) bool { return g.Name == groupName })
		if err != nil || i < 0 {
			return o, errors.Join(err, fmt.Errorf("the image's /etc/group has no group %.64q", groupName))
		}
		o.gid = groups[i].Gid
	}
	return o, nil
}

func readAccounts[T any](files tree, name string, parse func(io.Reader) ([]T, error)) ([]T, error) {
	text, err := readFile(files, name, maxAccountBytes)
	if err != nil {
		return nil, err
	}
	return parse(bytes.NewReader(text))
}
