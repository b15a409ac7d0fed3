package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// server is a process under measurement.
type server struct {
	url    string
	cmd    *exec.Cmd
	client *http.Client
	stop   func()
}

// sandhost starts the server with a new data directory, this sandbox.toml, and
// the Pythons and compiled plugins of the tools folder.
func (b *bench) sandhost(isolation, config string) (*server, error) {
	argv, err := b.serveCommand(isolation, config)
	if err != nil {
		return nil, err
	}
	return b.start(argv...)
}

func (b *bench) serveCommand(isolation, config string) ([]string, error) {
	dir, err := os.MkdirTemp(b.dir, "server")
	if err != nil {
		return nil, err
	}
	data, file := filepath.Join(dir, "data"), filepath.Join(dir, "sandbox.toml")
	if err := os.Mkdir(data, 0o700); err != nil {
		return nil, err
	}
	if pythons, err := filepath.EvalSymlinks(filepath.Join(b.tools, "data", "python")); err == nil {
		if err := os.Symlink(pythons, filepath.Join(data, "python")); err != nil {
			return nil, err
		}
	}
	argv := []string{b.binary, "serve", "--isolation", isolation, "--listen", "127.0.0.1:0", "--data-dir", data, "--config", file}
	return argv, os.WriteFile(file, []byte(config), 0o600)
}

// plain starts the baseline of plain.go.
func (b *bench) plain() (*server, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return b.start(self, plainMode)
}

// start runs a server that logs its "url=", until it is stopped or the benchmark ends.
func (b *bench) start(argv ...string) (*server, error) {
	s := &server{cmd: exec.Command(argv[0], argv[1:]...), client: &http.Client{Timeout: 5 * time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	// All servers get the same locale, which bash takes measurable time to load.
	s.cmd.Dir, s.cmd.Env = b.dir, append(os.Environ(), "AUTH_TOKEN=", "WORKSPACE=", "LANG=C.UTF-8", "XDG_CACHE_HOME="+filepath.Join(b.tools, "cache"))
	// A server leaves a record in its user's home folder. pyenv must still be found.
	s.cmd.Env = append(s.cmd.Env, "HOME="+b.dir, "XDG_STATE_HOME=", "PYENV_ROOT="+cmp.Or(os.Getenv("PYENV_ROOT"), os.Getenv("HOME")+"/.pyenv"))
	log, err := s.cmd.StderrPipe()
	if err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	s.stop = sync.OnceFunc(func() {
		s.client.CloseIdleConnections()
		_ = s.cmd.Process.Signal(syscall.SIGTERM)
		_ = s.cmd.Wait()
	})
	var said string
	for lines := bufio.NewScanner(log); lines.Scan(); said += lines.Text() {
		if _, after, ok := strings.Cut(lines.Text(), " url="); ok {
			s.url = strings.Fields(after)[0]
			go func() { _, _ = io.Copy(io.Discard, log) }()
			b.later(s.stop)
			return s, nil
		}
	}
	return nil, fmt.Errorf("%s did not start (%w): %s", argv[0], s.cmd.Wait(), said)
}

// call sends a request, and decodes the "data" of its successful reply into data.
func (s *server) call(ctx context.Context, method, path, body string, data any) error {
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	r := reply{Data: data}
	if err != nil || json.Unmarshal(text, &r) != nil || response.StatusCode != http.StatusOK || !r.Success {
		return fmt.Errorf("%s %.200s: unexpected reply %d %.500s", path, body, response.StatusCode, text)
	}
	return nil
}

// post sends a request, and checks the stdout in its reply.
func (s *server) post(ctx context.Context, path, body, wantStdout string) error {
	var got result
	if err := s.call(ctx, http.MethodPost, path, body, &got); err != nil {
		return err
	}
	if got.Stdout != wantStdout || got.ExitCode != 0 {
		return fmt.Errorf("%s %.200s: unexpected result %.500v", path, body, got)
	}
	return nil
}

func (s *server) echo() error {
	return s.post(context.Background(), "/v1/bash/exec", `{"command":"echo hi"}`, "hi\n")
}

type reply struct {
	Success bool `json:"success"`
	Data    any  `json:"data"`
}

type result struct {
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
	ExitCode int    `json:"exit_code"`
}
