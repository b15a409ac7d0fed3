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

	"github.com/sandhost/sandhost/host/config"
)

// Operators reach a running server by HTTP over a Unix socket, in a folder of
// the data directory that only the server's user can enter.
const (
	controlDir  = "run"
	controlName = "control.sock"
	// maxSocketPath is under what every system allows.
	maxSocketPath = 100
)

// atControlSocket calls use with a path of the socket that is short enough to
// bind or dial, by way of a passing symlink if need be.
func atControlSocket(cfg *config.Config, use func(path string) error) error {
	dir := filepath.Join(cfg.Server.DataDir, controlDir)
	if path := filepath.Join(dir, controlName); len(path) <= maxSocketPath {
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
	return use(filepath.Join(short, controlDir, controlName))
}

type reloadReply struct {
	Changes
	Error string `json:"error,omitempty"`
}

// controlSocket is the server's end of the socket. The zero value is that of a server without one.
type controlSocket struct {
	listener net.Listener
	path     string
}

// listenControl binds the socket. The data directory must be locked.
func listenControl(cfg *config.Config) (controlSocket, error) {
	dir := filepath.Join(cfg.Server.DataDir, controlDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return controlSocket{}, err
	}
	path := filepath.Join(dir, controlName)
	_ = os.Remove(path) // left by a server that was killed
	var listener *net.UnixListener
	if err := atControlSocket(cfg, func(shortPath string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: shortPath})
		return err
	}); err != nil {
		return controlSocket{}, err
	}
	listener.SetUnlinkOnClose(false) // the path that it knows may be gone
	return controlSocket{listener, path}, nil
}

// serve answers in the background until the socket is closed.
func (c controlSocket) serve(server *http.Server) {
	if c.listener != nil {
		server.SetKeepAlivesEnabled(false)           // so that no connection outlasts the socket
		go func() { _ = server.Serve(c.listener) }() // ends when it is closed
	}
}

// close removes the socket. A second call does nothing.
func (c controlSocket) close() {
	if c.listener != nil && c.listener.Close() == nil {
		_ = os.Remove(c.path) // the next start removes it too
	}
}

func (s *Server) controlHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /reload", func(w http.ResponseWriter, _ *http.Request) {
		changes, err := s.Reload()
		reply := reloadReply{Changes: changes}
		if err != nil {
			reply.Error = err.Error()
		}
		_ = json.NewEncoder(w).Encode(reply) // the operator has gone
	})
	mux.HandleFunc("POST /plugins", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(s.runningPlugins()) // the operator has gone
	})
	mux.HandleFunc("POST /drain", func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(s.Drain(r.FormValue("on") == "true")) // the operator has gone
	})
	return mux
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
