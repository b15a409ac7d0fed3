package dockerfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/sys/user"

	"github.com/sandhost/sandhost/host/internal/image"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace/layer"
)

// scriptFolder is where a RUN finds its heredoc, if that starts with "#!".
const scriptFolder = "/.heredoc"

// maxRefusals bounds those that the error of a RUN lists.
const maxRefusals = 3

// Sandbox is where one RUN runs.
type Sandbox struct {
	Machine runtimes.Machine
	// Env has the variables that the server gives a step, such as those of its proxy. The image never has them.
	Env map[string]string
	// Files is its upper layer.
	Files string
	// Refused says what its network has refused, the latest first.
	Refused func() []string
	// Stop ends all that runs in it. Remove does so too, and removes its files.
	Stop, Remove func()
}

// runCommand is a RUN.
type runCommand struct {
	argv      []string
	env       variables
	dir, user string
	offline   bool
	// mounts has the outer ones first.
	mounts []mount
}

func (p *program) compileRun(in *instruction) (action, error) {
	r := &runCommand{argv: p.command(in), env: p.vars, dir: p.abs("."), user: p.config.User, offline: in.flag("network") == "none"}
	if len(in.heredocs) > 0 {
		if script := heredocText(in.heredocs[0]); parser.MustParseHeredoc(in.args[0]) == nil {
			// The heredocs are part of a command, and so the shell's to read.
			script = in.args[0]
			for _, h := range in.heredocs {
				script += "\n" + h.Content + h.Name
			}
			r.argv = p.inShell(script)
		} else if strings.HasPrefix(script, "#!") {
			r.argv = []string{path.Join(scriptFolder, "script")}
			r.mounts = []mount{{target: r.argv[0], script: script}}
		} else {
			r.argv = p.inShell(script)
		}
	}
	for _, flag := range in.flags["mount"] {
		m, err := p.compileMount(flag)
		if err != nil {
			return nil, err
		}
		r.mounts = append(r.mounts, m)
	}
	slices.SortStableFunc(r.mounts, func(a, b mount) int { return comparePaths(a.target, b.target) })
	return r, nil
}

func (r *runCommand) apply(ctx context.Context, b *builder, below *image.Image) (*image.Image, error) {
	// The key has what bind mounts show, but not what caches hold.
	mounts, err := b.planMounts(ctx, b.browse(ctx, below), r.mounts, false)
	if err != nil {
		return nil, err
	}
	shown, err := mounts.digest()
	if err != nil {
		return nil, err
	}
	key := cacheKey(below, "run", r.argv, slices.Sorted(slices.Values(r.env)), r.dir, r.user, r.offline, shown, b.Setting)
	return b.throughCache(key, func() (*image.Image, error) { return r.run(ctx, b, below) })
}

// run returns the image with the command's changes, which the caller releases.
func (r *runCommand) run(ctx context.Context, b *builder, below *image.Image) (*image.Image, error) {
	files := b.browse(ctx, below)
	mounts, err := b.planMounts(ctx, files, r.mounts, true)
	if err != nil {
		return nil, err
	}
	// The working directory may be a base image's, or have been removed.
	if _, err := mounts.makeFolder(r.dir, owner{}); err != nil {
		return nil, err
	}
	system, err := b.withMounts(ctx, below, mounts)
	if err != nil {
		return nil, err
	}
	defer b.Images.Release(system.ID)
	sb, err := b.Boot(system, r.offline)
	if err != nil {
		return nil, internal(err)
	}
	defer sb.Remove()
	b.warnOnce.Do(func() {
		for _, lack := range sb.Machine.View().Lacks {
			b.Report(image.Progress{Status: "warning: " + lack})
		}
	})
	given, err := b.listGiven(ctx, sb, mounts)
	if err != nil {
		return nil, err
	}
	if err := r.execute(ctx, b, sb, files); err != nil {
		return nil, err
	}
	sb.Stop()
	written := b.browseWritten(ctx, sb)
	skip, err := given.untouched(written, mounts.targets)
	if err != nil {
		return nil, err
	}
	all := b.browseFolders(ctx, append([]string{sb.Files}, b.Images.Folders(system)...))
	if err := b.saveCaches(ctx, r.mounts, mounts.targets, written, all); err != nil {
		return nil, err
	}
	img, err := b.Images.WithFolder(ctx, below, v1.Config{}, func(dir string, limit int64) (int64, error) { return b.capture(ctx, sb, skip, dir, limit) })
	return img, internal(err)
}

// withMounts returns the image that a step's sandbox starts from, which the caller releases.
func (b *builder) withMounts(ctx context.Context, below *image.Image, mounts mounted) (*image.Image, error) {
	if len(mounts.nodes) == 0 {
		return b.Images.WithConfig(below, v1.Config{})
	}
	return b.addLayer(ctx, below, mounts.draft)
}

// execute runs the command to its end, and kills what it has left running.
func (r *runCommand) execute(ctx context.Context, b *builder, sb Sandbox, files tree) error {
	env := map[string]string{}
	if _, isSet := r.env.Get("HOME"); !isSet {
		home, err := findHome(files, r.user)
		env["HOME"] = home
		if err != nil {
			return err
		}
	}
	maps.Copy(env, sb.Env)
	for _, pair := range slices.Concat(b.proxyArguments(), r.env) {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	out := &output{report: b.Report}
	defer out.end()
	spec := runtimes.Spec{Argv: r.argv, Dir: r.dir, User: r.user, Stdout: out.stream(), Stderr: out.stream()}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		spec.Env = append(spec.Env, name+"="+env[name])
	}
	span := principal.FromContext(ctx).Span.Process(r.argv[0])
	p, err := sb.Machine.Start(ctx, spec)
	if err != nil {
		span.NotStarted()
		return fmt.Errorf("%.100s could not be started: %w", r.argv[0], err)
	}
	defer p.Close()
	defer context.AfterFunc(ctx, p.Close)()
	exit := p.Wait()
	if span.Exited(exit.Code); exit.Code == 0 {
		return context.Cause(ctx)
	}
	message := fmt.Sprintf("the command failed with exit code %d", exit.Code)
	if exit.Limit != "" {
		message += "; " + strings.TrimSuffix(exit.Limit, ".")
	}
	if refused := sb.Refused(); len(refused) > 0 {
		message += "; the network refused: " + strings.Join(refused[:min(len(refused), maxRefusals)], "; ")
	}
	if tail := out.tail(); tail != "" {
		message += "; its output ends with:\n" + tail
	}
	return errors.New(message)
}

// findHome returns the home folder of a USER.
func findHome(files tree, spec string) (string, error) {
	name, _, _ := strings.Cut(spec, ":")
	name = cmp.Or(name, "0")
	users, err := readAccounts(files, "/etc/passwd", user.ParsePasswd)
	if i := slices.IndexFunc(users, func(u user.User) bool { return u.Name == name || fmt.Sprint(u.Uid) == name }); i >= 0 {
		return cmp.Or(users[i].Home, "/"), err
	}
	return "/", err
}

// browseWritten returns a sandbox's upper layer as it is now.
func (b *builder) browseWritten(ctx context.Context, sb Sandbox) tree {
	t := b.browseFolders(ctx, []string{sb.Files})
	t.withMarks = true
	return t
}

// givenFiles has what a sandbox had before its command started and the image lacks, by path: mount points and the folders that lead to them.
type givenFiles map[string]*node

func (b *builder) listGiven(ctx context.Context, sb Sandbox, mounts mounted) (givenFiles, error) {
	given := givenFiles{}
	for _, target := range mounts.targets {
		for dir := path.Dir(target); mounts.nodes[dir] != nil; dir = path.Dir(dir) {
			given[dir] = mounts.nodes[dir]
		}
	}
	return given, given.add(b.browseWritten(ctx, sb), "/")
}

func (g givenFiles) add(written tree, dir string) error {
	entries, err := written.list(dir)
	for _, n := range entries {
		name := path.Join(dir, n.name)
		g[name] = n
		if n.isFolder() {
			err = errors.Join(err, g.add(written, name))
		}
	}
	return err
}

// untouched returns the paths that a step's layer leaves out: its mounts, and what it was given and has not changed.
func (g givenFiles) untouched(written tree, mounts []string) ([]string, error) {
	skip := slices.Clone(mounts)
	for _, name := range slices.Backward(slices.SortedFunc(maps.Keys(g), comparePaths)) {
		was := g[name]
		is, err := find(written, name)
		if err != nil {
			return nil, err
		} else if is == nil || is.kind != was.kind || is.mode != was.mode || is.uid != was.uid || is.gid != was.gid {
			continue
		}
		same := is.size == was.size && is.modified.Equal(was.modified)
		if is.isFolder() {
			entries, err := written.list(name)
			if err != nil {
				return nil, err
			}
			same = !slices.ContainsFunc(entries, func(n *node) bool { return !slices.Contains(skip, path.Join(name, n.name)) })
		}
		if same {
			skip = append(skip, name)
		}
	}
	return skip, nil
}

// capture copies a stopped sandbox's upper layer into a folder, and returns the space that it takes.
func (b *builder) capture(ctx context.Context, sb Sandbox, skip []string, dir string, limit int64) (int64, error) {
	folders, closeAll, err := openView([]string{sb.Files, dir})
	if err != nil {
		return 0, err
	}
	defer closeAll()
	result, err := b.Jobs.Run(ctx, &layer.Job{Kind: layer.Capture, Source: layer.View{Layers: folders.Layers[:1], Skip: skip}, Target: folders.Layers[1], Limit: limit})
	return result.Bytes, err
}
