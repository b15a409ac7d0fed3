package namespace

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/forker"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
	"github.com/sandhost/sandhost/workspace/layer"
)

// helperName is the first argument under which the binary does one errand, with
// capabilities in a namespace that holds only the sandboxes' ids.
const helperName = "sandhost-helper"

type errand struct {
	Job   *layer.Job
	Trees []treeSpec
}

type outcome struct {
	Result  layer.Result
	Failure *wire.Failure
	// Missing is beside each tree: nil where it comes with the message.
	Missing []*wire.Failure
}

func init() {
	if len(os.Args) > 0 && os.Args[0] == helperName {
		if help(wire.Conn(3)) != nil {
			os.Exit(1)
		}
		os.Exit(0)
	}
}

func help(conn wire.Conn) error {
	var e errand
	files, err := conn.Receive(&e)
	if err != nil {
		return err
	}
	var out outcome
	if e.Job != nil {
		unix.Umask(0o022)
		for i, fd := range e.Job.Files() {
			*fd = layer.FD(files[i])
		}
		out.Result, err = e.Job.Run()
		out.Failure = wire.NewFailure(err)
		return conn.Send(out)
	}
	var trees []int
	for _, spec := range e.Trees {
		fd, err := spec.open(nil)
		if out.Missing = append(out.Missing, wire.NewFailure(err)); err == nil {
			trees = append(trees, fd)
		}
	}
	return conn.Send(out, trees...)
}

// send has a new helper do an errand. The end of ctx kills it.
func (h *Host) send(ctx context.Context, by *forker.Forker, c forker.Command, e errand, files []int) (out outcome, _ []int, err error) {
	c.Name = helperName
	helper, err := h.rerun(by, c)
	if err != nil {
		return out, nil, err
	}
	defer wire.Close(int(helper.Conn))
	stop := context.AfterFunc(ctx, func() { helper.Kill() })
	defer stop()
	if err = helper.Conn.Send(e, files...); err == nil {
		files, err = helper.Conn.Receive(&out)
	}
	if err != nil {
		helper.Kill()
		helper.Wait()
		return out, nil, fmt.Errorf("the helper process failed or was killed: %w", errors.Join(ctx.Err(), err))
	}
	go helper.Wait()
	return out, files, nil
}

// Run does a job as root of a namespace with the stored ids. The job sees and sets owners as a
// sandbox does. It has the right to all files of those ids whatever their modes, and to no others.
func (h *Host) Run(ctx context.Context, job *layer.Job) (layer.Result, error) {
	var files []int
	for _, fd := range job.Files() {
		files = append(files, int(*fd))
	}
	ids := h.ids()
	// An owner apart from the forker keeps jobs from counting towards the forker's own threads.
	owner, _ := ids.forkerIDs.UIDs.Outside(blockSize - 1)
	if ids.serverOwnsNamespace {
		owner = 0
	}
	out, _, err := h.send(ctx, ids.forker, forker.Command{Who: ids.forkerIDs, Owner: owner}, errand{Job: job}, files)
	if err == nil && out.Failure != nil {
		err = out.Failure
	}
	return out.Result, err
}
