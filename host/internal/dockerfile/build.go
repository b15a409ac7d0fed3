// Package dockerfile builds an image from a Dockerfile and its context.
//
// A build parses the file, outlines the stages that its target needs, and compiles
// those into steps. Only then does a step run. RUN runs in a sandbox, whose own files
// become a layer. COPY, ADD and WORKDIR run no program: each plans its layer as
// a [draft], and the image store unpacks that like a layer from a registry.
package dockerfile

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandhost/sandhost/host/internal/image"
	"github.com/sandhost/sandhost/runtimes"
)

// cacheVersion is part of every key of the cache. Raise it when the same step would give other files.
const cacheVersion = 1

// Options describes a build.
type Options struct {
	// Context is a tar archive, and Dockerfile a path in it.
	Context    io.Reader
	Dockerfile string
	// Target names a stage. It is the last one if empty.
	Target    string
	BuildArgs map[string]string
	// Platform must be the server's own, or empty.
	Platform string
	// Labels go over those of the Dockerfile.
	Labels map[string]string
	// NoCache runs every step again. Pull asks the registry again for each image.
	NoCache, Pull bool
	// FreshFrom, unless it is 0, is NoCache from the step on that line of the Dockerfile.
	FreshFrom int
	// Report is told of each step and its output. It is never called after [Build] has returned.
	Report func(image.Progress)

	Images *image.Store
	Jobs   runtimes.Layers
	// Boot starts a sandbox of an image, for one RUN. With offline, it has no network.
	Boot func(img *image.Image, offline bool) (Sandbox, error)
	// Admit, unless it is nil, is given the command of each RUN before any runs. Its error ends the build.
	Admit func(commands [][]string) error
	// Network carries the requests of ADD.
	Network http.RoundTripper
	// Setting stands for all that Boot adds to a step. A RUN is cached for one value of it.
	Setting any
	// Dir is where the context is kept meanwhile, in at most MaxBytes.
	Dir      string
	MaxBytes int64
}

// builder is a build under way. An image that is nil is "scratch", and the images of steps have no configuration.
type builder struct {
	Options
	spool   *spool
	context tree
	// images has the result of each stage so far, and each image that the Dockerfile names.
	images map[origin]*image.Image
	// held lists the ids of the images to release at the end.
	held []string
	// saved has the keys of the cache mounts that this build has saved. With NoCache, the others start empty.
	saved map[string]bool
	// warnOnce reports what this server's sandboxes lack, such as other users.
	warnOnce sync.Once

	// trees are open, and the images in stepHeld are held, until the current step ends.
	trees    []*layerTree
	stepHeld []string
	// cached says that the current step was found in the cache.
	cached bool
}

// Build returns the image of a Dockerfile, which the caller releases.
func Build(ctx context.Context, opts Options) (_ *image.Image, err error) {
	if err := checkPlatform(opts.Platform); err != nil {
		return nil, invalid("%v", err)
	}
	ctx = image.ReportingWaits(ctx, opts.Report)
	b := &builder{Options: opts, images: map[origin]*image.Image{}, saved: map[string]bool{}}
	defer func() {
		for _, id := range slices.Backward(b.held) {
			b.Images.Release(id)
		}
		_ = b.Images.TrimCache() // the next build tries again
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()
	if b.spool, err = newSpool(opts.Dir, opts.MaxBytes, func(bytes int64) error { return b.Images.Take(ctx, bytes) }); err != nil {
		return nil, err
	}
	defer func() {
		_ = b.spool.file.Close() // it has no name
		b.Images.Freed(b.spool.used)
	}()
	o, programs, err := b.prepare(ctx)
	if err != nil {
		return nil, err
	}
	if opts.Admit != nil {
		if err := opts.Admit(commandsOf(o.needed, programs)); err != nil {
			return nil, err
		}
	}
	for _, s := range o.needed {
		if err := b.runStage(ctx, s, programs[s]); err != nil {
			return nil, err
		}
	}
	target := o.needed[len(o.needed)-1]
	config := programs[target].config
	for name, value := range opts.Labels {
		put(&config.Labels, name, value)
	}
	img := b.images[origin{stage: target}]
	b.warnOfMissingUser(ctx, img, config.User)
	return b.Images.WithConfig(img, config)
}

// commandsOf returns the command line of each RUN, and the script of one that is a heredoc with "#!".
func commandsOf(stages []*stage, programs map[*stage]*program) (commands [][]string) {
	for _, s := range stages {
		for _, step := range programs[s].steps {
			run, ok := step.action.(*runCommand)
			if !ok {
				continue
			}
			commands = append(commands, run.argv)
			for _, m := range run.mounts {
				if m.script != "" {
					commands = append(commands, []string{m.script})
				}
			}
		}
	}
	return commands
}

// warnOfMissingUser reports a USER that the image lacks. As in Docker that is no failure, since the image may be only a base.
func (b *builder) warnOfMissingUser(ctx context.Context, img *image.Image, user string) {
	defer b.endStep()
	if _, err := findOwner(b.browse(ctx, img), user); err != nil {
		b.Report(image.Progress{Status: fmt.Sprintf("warning: no sandbox can start from this image, whose USER is %.64q: %v", user, err)})
	}
}

// prepare reads the context, gets the images that the Dockerfile names, and finds every mistake that needs no step to run.
func (b *builder) prepare(ctx context.Context) (*outline, map[*stage]*program, error) {
	files, text, err := openContext(ctx, b.Context, b.Dockerfile, b.spool)
	if err != nil {
		return nil, nil, err
	}
	b.context = files
	f, err := parse(text)
	if err != nil {
		return nil, nil, err
	}
	o, err := f.outline(b.Target, b.BuildArgs)
	if err != nil {
		return nil, nil, err
	}
	for _, use := range o.images {
		if b.images[origin{image: use.ref}], err = b.hold(b.getImage(ctx, use.ref)); err != nil {
			return nil, nil, use.by.fail(err)
		}
	}
	programs, err := o.compile(func(ref string) v1.Config { return b.images[origin{image: ref}].Config }, b.BuildArgs)
	if err != nil {
		return nil, nil, err
	}
	for _, s := range o.needed {
		for _, step := range programs[s].steps {
			if c, ok := step.action.(*copyFiles); ok {
				if err := c.checkContext(b.context); err != nil {
					return nil, nil, step.fail(err)
				}
			}
		}
	}
	return o, programs, nil
}

// getImage returns an image that the Dockerfile names, which the caller releases.
func (b *builder) getImage(ctx context.Context, ref string) (*image.Image, error) {
	if !b.Pull {
		return b.Images.Use(ctx, ref, b.Report)
	}
	img, _, err := b.Images.Pull(ctx, ref, b.Report)
	return img, err
}

func (b *builder) runStage(ctx context.Context, s *stage, p *program) (err error) {
	label := ""
	if s.name != "" {
		label = s.name + " "
	} else if len(p.stages) > 1 {
		label = fmt.Sprintf("stage-%d ", slices.Index(p.stages, s))
	}
	img := b.images[p.base]
	for i, step := range p.steps {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		b.Report(image.Progress{Status: fmt.Sprintf("[%s%d/%d] %s", label, i+1, len(p.steps), step.text)})
		if step.action == nil {
			continue
		}
		b.cached, b.NoCache = false, b.NoCache || b.FreshFrom > 0 && step.line >= b.FreshFrom
		img, err = step.action.apply(ctx, b, img)
		b.endStep()
		if err != nil {
			return step.fail(err)
		} else if b.cached {
			b.Report(image.Progress{Status: "CACHED"})
		}
	}
	b.images[origin{stage: s}] = img
	return nil
}

// hold keeps an image that the store has returned until the build ends.
func (b *builder) hold(img *image.Image, err error) (*image.Image, error) {
	if err == nil {
		b.held = append(b.held, img.ID)
	}
	return img, err
}

// browse returns the files of an image, until the step ends.
func (b *builder) browse(ctx context.Context, img *image.Image) *layerTree {
	return b.browseFolders(ctx, b.Images.Folders(img))
}

func (b *builder) browseFolders(ctx context.Context, folders []string) *layerTree {
	t := newLayerTree(ctx, b.Jobs, folders)
	b.trees = append(b.trees, t)
	return t
}

func (b *builder) endStep() {
	for _, t := range b.trees {
		t.stop()
	}
	for _, id := range b.stepHeld {
		b.Images.Release(id)
	}
	b.trees, b.stepHeld = nil, nil
}

// filesOf returns the files of a stage or an image, or for nil those of the context.
func (b *builder) filesOf(ctx context.Context, from *origin) tree {
	if from == nil {
		return b.context
	}
	return b.browse(ctx, b.images[*from])
}

// cacheKey returns the key of a step over an image, from all else that its result depends on.
func cacheKey(below *image.Image, inputs ...any) string {
	var layers []string
	if below != nil {
		layers = below.Layers
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%d %q %#v", cacheVersion, layers, inputs)))
}

// throughCache returns what a step gave before, or else has it done and remembers the result.
func (b *builder) throughCache(key string, do func() (*image.Image, error)) (*image.Image, error) {
	if !b.NoCache {
		if img := b.Images.Cached(key); img != nil {
			b.cached = true
			return b.hold(img, nil)
		}
	}
	img, err := b.hold(do())
	if err != nil {
		return nil, err
	}
	return img, internal(b.Images.Cache(key, img))
}

// commit returns an image with a draft as one more layer, from the cache if it has that.
func (b *builder) commit(ctx context.Context, below *image.Image, d *draft) (*image.Image, error) {
	if len(d.nodes) == 0 {
		return below, nil
	}
	digest, err := d.digest()
	if err != nil {
		return nil, err
	}
	return b.throughCache(cacheKey(below, "files", digest), func() (*image.Image, error) { return b.addLayer(ctx, below, d) })
}

// addLayer stores a draft as a layer over an image. The caller releases the result.
func (b *builder) addLayer(ctx context.Context, below *image.Image, d *draft) (*image.Image, error) {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := d.write(w)
		w.CloseWithError(err)
		written <- err
	}()
	img, err := b.Images.WithTar(ctx, below, v1.Config{}, r)
	r.CloseWithError(io.ErrClosedPipe)
	if cause := <-written; err != nil && cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return nil, cause
	}
	return img, internal(err)
}

// proxyArguments returns the build's arguments that reach RUN with no ARG. As in Docker, they are no part of the cache's keys.
func (b *builder) proxyArguments() (vars variables) {
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "NO_PROXY", "ALL_PROXY"} {
		for _, name := range []string{name, strings.ToLower(name)} {
			if value, ok := b.BuildArgs[name]; ok {
				vars.set(name, value)
			}
		}
	}
	return vars
}
