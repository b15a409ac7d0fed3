package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	// maxHookLine is the longest line of a hook's output that the log takes in one piece.
	maxHookLine = 4 << 10
	// maxHookOutput is how much of a hook's output is logged, with that of what it leaves running.
	maxHookOutput = 1 << 20
)

var errStrictHook = errors.New("RUN_HOOKS_STRICT is true")

// runStartHooks runs the command in each variable that is set, one after another. A failure
// is logged, unless RUN_HOOKS_STRICT makes it an error.
func (s *Server) runStartHooks(ctx context.Context, variables ...string) error {
	strict, _ := s.opts.Config.StrictHooks() // checked already
	for _, variable := range variables {
		// A file of variables that was saved with CRLF leaves those in a command of several lines.
		command := strings.TrimSpace(strings.ReplaceAll(s.opts.Config.Getenv(variable), "\r\n", "\n"))
		if command == "" {
			continue
		}
		log := s.opts.Log.With("hook", variable)
		log.Info("running a start hook")
		switch err := s.runStartHook(command, log); {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			log.Info("the start hook has ended")
		case strict:
			return fmt.Errorf("%s %w, and %w", variable, err, errStrictHook)
		default:
			log.Warn("the start hook " + err.Error() + "; RUN_HOOKS_STRICT=true would end the server")
		}
	}
	return nil
}

// runStartHook runs a script in the default sandbox. What it leaves running lasts until that stops.
func (s *Server) runStartHook(script string, log *slog.Logger) error {
	sb, leave, err := s.fleet.Use(sandbox.DefaultID, false)
	if err != nil {
		return fmt.Errorf("could not start: %w", err)
	}
	defer leave()
	set := s.broker.Current()
	searchPath := sb.Runtimes(set.Catalog).Path()
	set.Release()
	output := &hookLog{log: log}
	defer output.flush()
	p, err := s.hooks.start(sb, runtimes.Spec{
		Argv: []string{"bash", "-c", script}, Dir: sb.Workspace, Stdout: output, Stderr: output,
		Env: sb.Environ(map[string]string{"PATH": searchPath, "PWD": sb.Workspace}),
	})
	if err != nil {
		return fmt.Errorf("could not start: %w", err)
	}
	defer sb.Ended()
	if exit := p.Wait(); exit.Code != 0 {
		return fmt.Errorf("ended with code %d", exit.Code)
	}
	return nil
}

// hookProcesses holds the start hooks until their sandbox stops, as closing one kills what it has left running.
type hookProcesses struct {
	mu        sync.Mutex
	bySandbox map[*sandbox.Sandbox][]runtimes.Process
}

func (h *hookProcesses) start(sb *sandbox.Sandbox, spec runtimes.Spec) (runtimes.Process, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p, err := sb.Start(spec)
	if err != nil {
		return nil, err
	} else if h.bySandbox == nil {
		h.bySandbox = map[*sandbox.Sandbox][]runtimes.Process{}
	}
	h.bySandbox[sb] = append(h.bySandbox[sb], p)
	return p, nil
}

func (h *hookProcesses) end(sb *sandbox.Sandbox) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, p := range h.bySandbox[sb] {
		p.Close()
	}
	delete(h.bySandbox, sb)
}

// hookLog writes a hook's output to the server's log, a line at a time.
type hookLog struct {
	log *slog.Logger

	mu      sync.Mutex
	partial []byte
	written int
}

func (h *hookLog) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.written > maxHookOutput {
		return len(p), nil
	}
	for line := range bytes.Lines(p) {
		if h.partial = append(h.partial, line...); bytes.HasSuffix(line, []byte("\n")) || len(h.partial) >= maxHookLine {
			h.flushLocked()
		}
	}
	if h.written += len(p); h.written > maxHookOutput {
		h.log.Warn("the rest of the start hook's output is not logged", "limit", maxHookOutput)
	}
	return len(p), nil
}

func (h *hookLog) Close() error {
	h.flush()
	return nil
}

func (h *hookLog) flush() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.flushLocked()
}

// flushLocked logs what there is of a line. h.mu must be held.
func (h *hookLog) flushLocked() {
	if line := bytes.TrimRight(h.partial, "\r\n"); len(line) > 0 {
		h.log.Info("output", "line", string(line))
	}
	h.partial = h.partial[:0]
}
