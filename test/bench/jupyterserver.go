package main

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gorilla/websocket"
)

var errNoJupyterServer = errors.New("jupyter_server is absent; `make bench` installs it where there is Python")

// jupyterServer is a stock jupyter_server, but for its limits on the rate of output.
type jupyterServer struct {
	url    string
	header http.Header
	stop   func()
	socket *websocket.Conn
}

// jupyterServer returns once the server has answered a request.
func (b *bench) jupyterServer() (*jupyterServer, error) {
	program := filepath.Join(b.tools, "jupyter-server", "bin", "jupyter-server")
	if _, err := os.Stat(program); err != nil {
		return nil, errNoJupyterServer
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address, token := free.Addr().(*net.TCPAddr), rand.Text()
	cmd := b.peer(program, "--ip=127.0.0.1", fmt.Sprint("--port=", address.Port), "--port-retries=0", "--allow-root", "--no-browser",
		"--ZMQChannelsWebsocketConnection.limit_rate=False")
	cmd.Env = append(cmd.Env, "JUPYTER_TOKEN="+token, "JUPYTER_PATH="+b.dir)
	if err := errors.Join(free.Close(), cmd.Start()); err != nil {
		return nil, err
	}
	j := &jupyterServer{url: "http://" + address.String(), header: http.Header{"Authorization": {"token " + token}}}
	// SIGTERM lets it end its kernels.
	j.stop = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	b.later(j.stop)
	var status struct {
		Started string `json:"started"`
	}
	if err := retry(func() error { return j.call(http.MethodGet, "/api/status", "", &status) }); err != nil || status.Started == "" {
		return nil, errors.Join(errors.New("jupyter_server did not start"), err)
	}
	return j, nil
}

func (j *jupyterServer) call(method, path, body string, answer any) error {
	request, err := http.NewRequest(method, j.url+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = j.header
	response, err := (&http.Client{Timeout: startPatience}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("jupyter_server answered %s with %s", path, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(answer)
}

// jupyterServerKernel starts the server, and connects to a new kernel of it.
func (b *bench) jupyterServerKernel() (*jupyterServer, error) {
	argv, err := b.kernelCommand("{connection_file}")
	if err != nil {
		return nil, err
	}
	spec, err := json.Marshal(map[string]any{"argv": argv, "display_name": "bench", "language": "python"})
	folder := filepath.Join(b.dir, "kernels", "bench")
	if err := errors.Join(err, os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, "kernel.json"), spec, 0o600)); err != nil {
		return nil, err
	}
	j, err := b.jupyterServer()
	if err != nil {
		return nil, err
	}
	var kernel struct {
		ID string `json:"id"`
	}
	if err := j.call(http.MethodPost, "/api/kernels", `{"name":"bench"}`, &kernel); err != nil {
		return nil, err
	}
	j.socket, err = b.dial(j.url+"/api/kernels/"+kernel.ID+"/channels", j.header)
	return j, err
}

func (j *jupyterServer) execute(code string) (mimeBundle, error) {
	id, header, content := executeRequest(code)
	err := j.socket.WriteMessage(websocket.TextMessage, []byte(`{"channel":"shell","header":`+header+`,"parent_header":{},"metadata":{},"content":`+content+`}`))
	e := execution{id: id}
	for err == nil && (!e.idle || e.status == "") {
		var m kernelMessage
		err = j.socket.ReadJSON(&m)
		e.take(m)
	}
	if err != nil {
		return nil, err
	}
	return e.result()
}

// serverStart times each server from its process's start. The first round fills the caches.
func serverStart(b *bench) error {
	const work = "Server start to first command, warm cache"
	times, err := interleaveTimed(1, 5, func() (time.Duration, error) {
		argv, err := b.serveCommand("none", "")
		if err != nil {
			return 0, err
		}
		began := time.Now()
		s, err := b.start(argv...)
		if err != nil {
			return 0, err
		}
		defer s.stop()
		err = s.echo()
		return time.Since(began), err
	}, func() (time.Duration, error) {
		began := time.Now()
		j, err := b.jupyterServer()
		if err != nil {
			return 0, err
		}
		defer j.stop()
		return time.Since(began), nil
	})
	switch {
	case errors.Is(err, errNoJupyterServer):
		skipped(work, err.Error()).print()
	case err != nil:
		return err
	default:
		faster(3, work, times[0], "jupyter_server, to its first answer", times[1]).print()
	}
	return nil
}
