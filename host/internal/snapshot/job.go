package snapshot

import (
	"cmp"
	"context"
	"os"
	"slices"
	"syscall"

	"github.com/sandhost/sandhost/workspace/layer"
)

// layerJob is a job on layers, with the files that are open for it. After the
// first failure to open something, run returns that failure.
type layerJob struct {
	layer.Job
	store   *Store
	err     error
	cleanup []func()
	// frozen is the sandbox that it reads, if any.
	frozen Source
}

// newJob returns a job, which the caller closes.
func (s *Store) newJob(job layer.Job) *layerJob { return &layerJob{Job: job, store: s} }

func (j *layerJob) close() {
	for _, cleanup := range slices.Backward(j.cleanup) {
		cleanup()
	}
}

// own takes the result of opening a file, which is then closed with the job.
func (j *layerJob) own(fd layer.FD, err error) layer.FD {
	if j.err = cmp.Or(j.err, err); err == nil {
		j.cleanup = append(j.cleanup, func() { _ = syscall.Close(int(fd)) })
	}
	return fd
}

func (j *layerJob) file(name string, flags int) layer.FD {
	fd, err := syscall.Open(name, flags|syscall.O_CLOEXEC, 0o600)
	return j.own(layer.FD(fd), err)
}

func (j *layerJob) folder(name string) layer.FD { return j.own(layer.Open(name)) }

func (j *layerJob) folders(names ...string) (fds []layer.FD) {
	for _, name := range names {
		fds = append(fds, j.folder(name))
	}
	return fds
}

// layers opens a snapshot that is in use, and those below it.
func (j *layerJob) layers(id string) []layer.FD { return j.folders(j.store.Folders(id)...) }

// index opens a snapshot's index, if it has one.
func (j *layerJob) index(id string) layer.FD {
	name := j.store.path(id, indexFile)
	if _, err := os.Stat(name); err != nil {
		return 0
	}
	return j.file(name, os.O_RDONLY)
}

// freezeSource freezes a sandbox until the job is closed, and opens its upper layer as the job's source.
func (j *layerJob) freezeSource(ctx context.Context, freeze Freeze) {
	source, err := freeze(ctx)
	if j.err = cmp.Or(j.err, err); err == nil {
		j.cleanup = append(j.cleanup, source.Release)
		j.frozen, j.Source = source, source.View
		j.Source.Layers = j.folders(source.Dir)
	}
}

// run does the job with the rights of the sandboxes' user.
func (j *layerJob) run(ctx context.Context) (layer.Result, error) {
	if j.err != nil {
		return layer.Result{}, j.err
	}
	// A shutdown does not wait for a large copy.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(j.store.opts.Closing, cancel)()
	return j.store.opts.Layers.Run(ctx, &j.Job)
}
