package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

type reply struct {
	Data result `json:"data"`
}

type result struct {
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
	ExitCode int    `json:"exit_code"`
}

// server is a process under measurement.
type server struct {
	url    string
	cmd    *exec.Cmd
	client *http.Client
}

func start(dir string, argv ...string) (*server, error) {
	s := &server{cmd: exec.Command(argv[0], argv[1:]...), client: &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	// Both servers get the same locale, which bash takes measurable time to load.
	s.cmd.Dir, s.cmd.Env = dir, append(os.Environ(), "AUTH_TOKEN=", "WORKSPACE=", "LANG=C.UTF-8")
	log, err := s.cmd.StderrPipe()
	if err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	var said string
	for lines := bufio.NewScanner(log); lines.Scan(); said += lines.Text() {
		if _, after, ok := strings.Cut(lines.Text(), "url="); ok {
			s.url = strings.Fields(after)[0]
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return s, nil
		}
	}
	return nil, fmt.Errorf("%s did not start (%w): %s", argv[0], s.cmd.Wait(), said)
}

func (s *server) stop() {
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	_ = s.cmd.Wait()
}

// post sends a request, and checks the stdout in its reply.
func (s *server) post(ctx context.Context, path, body, wantStdout string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	var r reply
	if err != nil || json.Unmarshal(text, &r) != nil || response.StatusCode != http.StatusOK || r.Data.Stdout != wantStdout {
		return fmt.Errorf("%s %s: unexpected reply %d %s", path, body, response.StatusCode, text)
	}
	return nil
}

// residentMB returns the server's resident memory.
func (s *server) residentMB() (float64, error) {
	text, err := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(s.cmd.Process.Pid)).Output()
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	return kib * 1024 / 1e6, err
}
