package catalog

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	probeTimeout = 10 * time.Second
	// maxParallel bounds the probes that one search runs at once.
	maxParallel = 8
	// maxOutput bounds what is kept of a process's stream, or read from a file.
	maxOutput = 64 << 10
	// maxQuoted bounds the output that an error message repeats.
	maxQuoted = 300
)

// command prepares a process that dies with its children when ctx ends. It
// runs in the root directory, where no project's files can change the answer.
func command(ctx context.Context, env environ, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append([]string{}, env...) // nil would inherit the process's own
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	return cmd
}

// probe runs a short command and returns its two streams.
func probe(ctx context.Context, env environ, argv ...string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, probeTimeout, fmt.Errorf("no answer within %s", probeTimeout))
	defer cancel()
	var out, errOut tail
	cmd := command(ctx, env, argv...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if line := lastLine(string(errOut)); line != "" {
			err = fmt.Errorf("%w: %.*s", err, maxQuoted, line)
		}
		return "", "", fmt.Errorf("%s does not run: %w", argv[0], err)
	}
	return string(out), string(errOut), nil
}

// probeVersion asks a program for its version. It is "" if the answer has none.
func probeVersion(ctx context.Context, env environ, program string) (string, error) {
	flag := "--version"
	if name := filepath.Base(program); name == "go" || name == "zig" {
		flag = "version"
	}
	stdout, stderr, err := probe(ctx, env, program, flag)
	return dottedNumber.FindString(stdout + "\n" + stderr), err
}

// parallel applies f to every item, and keeps their order.
func parallel[In, Out any](items []In, f func(In) Out) []Out {
	results := make([]Out, len(items))
	slots := make(chan struct{}, maxParallel)
	var wg sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		wg.Go(func() {
			results[i] = f(item)
			<-slots
		})
	}
	wg.Wait()
	return results
}

// tail keeps the last maxOutput bytes written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-maxOutput):]
	return len(p), nil
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}
