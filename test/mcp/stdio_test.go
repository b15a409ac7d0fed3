package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// stdio is a running "sandhost mcp" that has been initialized.
type stdio struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
	log bytes.Buffer
}

func startStdio(t *testing.T, cmd *exec.Cmd) *stdio {
	t.Helper()
	s := &stdio{cmd: cmd}
	s.in, _ = cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	s.out, cmd.Stderr = bufio.NewReader(out), &s.log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.in.Close()
		_ = cmd.Wait() // the test may have waited already
	})
	harness.Contains(t, s.ask(t, initialize()), `"name":"sandhost"`)
	return s
}

func (s *stdio) send(t *testing.T, message J) {
	t.Helper()
	if err := json.NewEncoder(s.in).Encode(message); err != nil {
		t.Fatal(err)
	}
}

// ask returns the answer to a message, and skips notifications.
func (s *stdio) ask(t *testing.T, message J) string {
	t.Helper()
	for s.send(t, message); ; {
		line, err := s.out.ReadString('\n')
		if err != nil {
			t.Fatalf("reading the answer: %v; sandhost ended with %v\n%s", err, s.cmd.Wait(), &s.log)
		}
		if strings.Contains(line, `"id":1`) {
			return line
		}
	}
}

func TestStdioLeavesNoChildBehind(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*stdio) error{
		"EOF":     func(s *stdio) error { return s.in.Close() },
		"SIGTERM": func(s *stdio) error { return s.cmd.Process.Signal(syscall.SIGTERM) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// It shares the data directory of another server, whose port its own settings name.
			other, dir, work := harness.Start(t, harness.Options{}), harness.TempDir(t), harness.TempDir(t)
			harness.WriteFile(t, filepath.Join(dir, "sandbox.toml"), "server.listen = \""+strings.TrimPrefix(other.URL, "http://")+"\"\n"+mock(t, "mock"))
			cmd := harness.Command(t, dir, "mcp", "--workspace", work, "--data-dir", other.DataDir)
			cmd.Env = append(cmd.Env, "HOME="+dir)
			s := startStdio(t, cmd)
			s.send(t, toolCall("sandbox_execute_bash", sleeper("sleeper")))
			pids := append(harness.AwaitPIDs(t, filepath.Join(work, "sleeper"), 1), harness.AwaitPIDs(t, filepath.Join(work, "mock.pids"), 1)...)
			if harness.Isolation() == harness.Namespace {
				pids = harness.HostPIDs(t, cmd.Process.Pid, pids)
			}
			if err := end(s); err != nil {
				t.Fatal(err)
			}
			if err := cmd.Wait(); err != nil {
				t.Errorf("sandhost mcp: %v\n%s", err, &s.log)
			}
			harness.Contains(t, s.log.String(), "auth=true") // its port is closed to other programs
			for _, pid := range pids {
				if harness.Alive(pid) {
					t.Errorf("process %d is left", pid)
				}
			}
		})
	}
}

func TestTheRelayOutlastsARestartOfItsServer(t *testing.T) {
	t.Parallel()
	opts := harness.Options{Args: []string{"--listen", fmt.Sprint("127.0.0.1:", harness.FreePort(t))}}
	first := harness.Start(t, opts)
	s := startStdio(t, harness.Command(t, first.Dir, "mcp", "--url", first.URL+"/mcp/"))
	harness.Contains(t, s.ask(t, toolCall("sandbox_get_context", nil)), first.Workspace)
	first.Stop(t)
	harness.Contains(t, s.ask(t, toolCall("sandbox_get_context", nil)), `"isError":true`)
	second := harness.Start(t, opts)
	harness.Eventually(t, "the relay reaches the new server", func() bool {
		return strings.Contains(s.ask(t, toolCall("sandbox_get_context", nil)), second.Workspace)
	})
}

func TestTheRelaySaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: token})
	for complaint, args := range map[string][]string{
		"401 Unauthorized; set AUTH_TOKEN": {"--url", s.URL},
		"must be a URL":                    {"--url", strings.TrimPrefix(s.URL, "http://")},
		"pass only one":                    {"--url", s.URL, "--workspace", "."},
	} {
		output, err := harness.Command(t, s.Dir, append([]string{"mcp"}, args...)...).CombinedOutput()
		if harness.Contains(t, string(output), complaint); err == nil {
			t.Errorf("sandhost mcp %q succeeded", args)
		}
	}
}
