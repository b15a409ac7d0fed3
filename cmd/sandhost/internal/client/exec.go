package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxInput is the most of stdin that is read ahead of the command.
const maxInput = 256 << 10

// outcome is how a command, or the client's hold on it, ended.
type outcome struct {
	code int
	err  error
}

// Exec runs a command as if it were local, and returns its exit code. Signals
// go to the command, so the end of ctx only matters before it has started.
func (c *Client) Exec(ctx context.Context, command Command) (int, error) {
	// Dying of SIGPIPE would leave the command running.
	signal.Ignore(syscall.SIGPIPE)
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, stopSignals()...)
	defer signal.Stop(signals)

	j, err := c.openJob(ctx)
	if err != nil {
		return 0, err
	}
	var end outcome
	if end.err = j.start(ctx, command); end.err == nil {
		end = j.attend(context.WithoutCancel(ctx), signals)
	}
	if err := j.close(ctx); err != nil && end.err == nil {
		c.note("%v", err)
	}
	return end.code, end.err
}

// stopSignals are those that ask a program to stop, but for a SIGHUP that nohup ignores.
func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT}
	}
	return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP}
}

// attend ties the job to the client's streams and signals until it ends. All
// that can block is on other goroutines, so that a second Ctrl-C always works.
func (j *job) attend(ctx context.Context, signals <-chan os.Signal) outcome {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan outcome)
	end := func(o outcome) {
		select {
		case ended <- o:
		case <-ctx.Done():
		}
	}
	go func() { end(j.copyOutput(ctx)) }()
	go func() {
		if err := j.copyInput(ctx); err != nil {
			end(outcome{err: err})
		}
	}()
	// A closing terminal and its shell each send a SIGHUP, so a second one means nothing more.
	var asked, hungUp bool
	for {
		select {
		case o := <-ended:
			return o
		case received := <-signals:
			sig, _ := received.(syscall.Signal)
			switch {
			case sig == syscall.SIGHUP && hungUp:
				continue
			case sig == syscall.SIGHUP:
				hungUp = true
			case asked:
				return j.kill(ctx)
			default:
				asked = true
			}
			go func() {
				if err := j.signal(ctx, unix.SignalName(sig)); err != nil {
					end(outcome{err: fmt.Errorf("passing on %s: %w", unix.SignalName(sig), err)})
				}
			}()
		}
	}
}

func (j *job) kill(ctx context.Context) outcome {
	ctx, cancel := context.WithTimeout(ctx, closePatience)
	defer cancel()
	_ = j.signal(ctx, "SIGKILL") // closing the session tries again, and reports a failure
	return outcome{code: exitSignal + int(syscall.SIGKILL)}
}

func (j *job) copyOutput(ctx context.Context) outcome {
	std := j.client.std
	var offset, stderrOffset, lost int64
	for {
		n, err := j.poll(ctx, offset, stderrOffset, pollSeconds)
		if err != nil {
			return outcome{err: err}
		}
		if n.Command == nil {
			return outcome{err: errors.New("the server no longer knows the command")}
		}
		// Counting what came also catches output that was dropped while the reply was on its way.
		lost += n.Offset - offset - int64(len(n.Stdout)) + n.StderrOffset - stderrOffset - int64(len(n.Stderr))
		offset, stderrOffset = n.Offset, n.StderrOffset
		if err := errors.Join(emit(std.Out, n.Stdout), emit(std.Err, n.Stderr)); err != nil {
			return writeFailure(err)
		}
		switch {
		case n.Command.Status == "running":
		case lost > 0:
			return outcome{err: fmt.Errorf("the server dropped %d bytes of output that came faster than they were read, and the command ended with code %d; "+
				"redirect it to a file and use sandhost cp, or raise limits.output_disk", lost, n.Command.ExitCode)}
		case n.Command.Status == "timed_out":
			j.client.note("the command ran out of time and was killed")
			return outcome{code: ExitTimeout}
		default:
			return outcome{code: n.Command.ExitCode}
		}
	}
}

// emit skips an empty write, which some files refuse.
func emit(to io.Writer, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	_, err := to.Write(data)
	return err
}

// writeFailure ends quietly where the reader has had enough, as a local program would.
func writeFailure(err error) outcome {
	if errors.Is(err, syscall.EPIPE) {
		return outcome{code: exitSignal + int(syscall.SIGPIPE)}
	}
	return outcome{err: err}
}

func (j *job) copyInput(ctx context.Context) error {
	buffer := make([]byte, maxInput)
	for offset := int64(0); ; {
		n, err := j.client.std.In.Read(buffer)
		// nohup leaves stdin unreadable, and a terminal that has hung up gives EIO.
		last := errors.Is(err, io.EOF) || errors.Is(err, syscall.EBADF) || errors.Is(err, syscall.EIO)
		if err != nil && !last {
			return err
		}
		switch err := j.deliver(ctx, buffer[:n], offset, last); {
		case statusOf(err) == http.StatusConflict, statusOf(err) == http.StatusNotFound:
			return nil // the command wants no more, and copyOutput tells how it ended
		case err != nil:
			return fmt.Errorf("passing on stdin: %w", err)
		case last:
			return nil
		}
		offset += int64(n)
	}
}

// deliver offers input for as long as the command lives. A 504 says only that
// it has not read for a while.
func (j *job) deliver(ctx context.Context, data []byte, offset int64, last bool) error {
	for {
		err := persist(ctx, func() error { return j.write(ctx, data, offset, last) })
		if statusOf(err) != http.StatusGatewayTimeout || ctx.Err() != nil {
			return err
		}
	}
}
