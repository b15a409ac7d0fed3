package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/sandhost/sandhost/host/config"
)

// Operators reach a running server by HTTP over a Unix socket, in a folder of
// the data directory that only the server's user can enter.
const (
	controlDir    = "run"
	controlSocket = "control.sock"
	// maxSocketPath is under what every system allows.
	maxSocketPath = 100
)

// atControlSocket calls use with a path of the socket that is short enough to
// bind or dial, by way of a passing symlink if need be.
func atControlSocket(cfg *config.Config, use func(path string) error) error {
	dir := filepath.Join(cfg.Server.DataDir, controlDir)
	if path := filepath.Join(dir, controlSocket); len(path) <= maxSocketPath {
		return use(path)
	}
	short, err := os.MkdirTemp("/tmp", "sandhost-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(short)
	if err := os.Symlink(dir, filepath.Join(short, controlDir)); err != nil {
		return err
	}
	return use(filepath.Join(short, controlDir, controlSocket))
}

type reloadReply struct {
	Changes
	Error string `json:"error,omitempty"`
}

// serveControl returns the function that stops it.
func (s *Server) serveControl() (stop func(), err error) {
	cfg := s.opts.Config
	dir := filepath.Join(cfg.Server.DataDir, controlDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	_ = os.Remove(filepath.Join(dir, controlSocket)) // left by a server that was killed
	var listener *net.UnixListener
	if err := atControlSocket(cfg, func(path string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path})
		return err
	}); err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // the path that it knows may be gone

	mux := http.NewServeMux()
	mux.HandleFunc("POST /reload", func(w http.ResponseWriter, _ *http.Request) {
		changes, err := s.Reload()
		reply := reloadReply{Changes: changes}
		if err != nil {
			reply.Error = err.Error()
		}
		_ = json.NewEncoder(w).Encode(reply) // the operator has gone
	})
	mux.HandleFunc("POST /drain", func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(s.Drain(r.FormValue("on") == "true")) // the operator has gone
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Duration(s.opts.Config.Limits.HeaderTime)}
	go func() { _ = server.Serve(listener) }() // ends when it is closed
	return func() {
		_ = server.Close()
		_ = os.Remove(filepath.Join(dir, controlSocket))
	}, nil
}

// RequestReload has the server that uses cfg's data directory reload, and
// returns the outcome.
func RequestReload(ctx context.Context, cfg *config.Config) (Changes, error) {
	var reply reloadReply
	if err := control(ctx, cfg, "/reload", &reply); err != nil {
		return Changes{}, err
	}
	if reply.Error != "" {
		return Changes{}, errors.New(reply.Error)
	}
	return reply.Changes, nil
}

// control sends a request to the server that uses cfg's data directory.
func control(ctx context.Context, cfg *config.Config, path string, reply any) error {
	var conn net.Conn
	if err := atControlSocket(cfg, func(socket string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", socket)
		return err
	}); err != nil {
		return fmt.Errorf("no server answers for the data directory %s; pass the --config and --data-dir that it was started with (%w)", cfg.Server.DataDir, err)
	}
	defer conn.Close()
	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://control"+path, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(reply); err != nil {
		return fmt.Errorf("reading the server's answer: %w", err)
	}
	return nil
}
