package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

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
	l := newLink(ctx, j)
	go func() { end(l.copyOutput()) }()
	go func() {
		if err := l.copyInput(); err != nil {
			end(outcome{err: err})
		}
	}()
	go func() {
		if err := l.converse(ctx); err != nil {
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

// copyOutput writes output in the order in which it came, until the exit.
func (l *link) copyOutput() outcome {
	c := l.job.client
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.done {
		switch {
		case len(l.backlog) > 0:
			next := l.backlog[0]
			l.backlog[0], l.backlog = piece{}, l.backlog[1:]
			l.mu.Unlock()
			_, err := [...]*os.File{c.std.Out, c.std.Err}[next.stream].Write(next.data)
			if l.mu.Lock(); err != nil {
				return writeFailure(err)
			}
			l.written[next.stream] += int64(len(next.data))
			l.changed.Broadcast()
		case l.exit == nil:
			l.changed.Wait()
		case l.exit.Status == "timed_out":
			c.note("the command ran out of time and was killed")
			return outcome{code: ExitTimeout}
		default:
			if l.exit.Hint != "" {
				c.note("%s", l.exit.Hint)
			}
			return outcome{code: l.exit.ExitCode}
		}
	}
	return outcome{err: context.Canceled}
}

// writeFailure ends quietly where the reader has had enough, as a local program would.
func writeFailure(err error) outcome {
	if errors.Is(err, syscall.EPIPE) {
		return outcome{code: exitSignal + int(syscall.SIGPIPE)}
	}
	return outcome{err: err}
}

// copyInput reads stdin as far ahead of the command as the ring allows.
func (l *link) copyInput() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.done && !l.inputEnded && !l.inputClosed {
		room := l.span(l.read, l.freed+int64(len(l.ring)))
		if len(room) == 0 {
			l.changed.Wait()
			continue
		}
		l.mu.Unlock()
		n, err := l.job.client.std.In.Read(room)
		l.mu.Lock()
		// nohup leaves stdin unreadable, and a terminal that has hung up gives EIO.
		l.inputEnded = errors.Is(err, io.EOF) || errors.Is(err, syscall.EBADF) || errors.Is(err, syscall.EIO)
		if err != nil && !l.inputEnded {
			return err
		}
		l.read += int64(n)
		l.changed.Broadcast()
	}
	return nil
}
