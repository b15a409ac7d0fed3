package main

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"
)

// startPatience is how long a peer may take to listen.
const startPatience = time.Minute

// mimeBundle is a cell's one output, by media type.
type mimeBundle map[string]string

// kernelCommand is how the peers start the ipykernel that Sandhost runs by
// default. Like Sandhost, they keep no history on disk and do not pause before a reply.
func (b *bench) kernelCommand(connectionFile string) ([]string, error) {
	pythons := filepath.Join(b.tools, "data", "python")
	version, err := os.ReadFile(filepath.Join(pythons, "default"))
	if err != nil {
		return nil, errors.New("no Python has ipykernel; `make bench` sets one up where there is Python")
	}
	return []string{
		filepath.Join(pythons, strings.TrimSpace(string(version)), "bin", "python"), "-m", "ipykernel_launcher", "-f", connectionFile,
		"--HistoryManager.hist_file=:memory:", "--IPythonKernel._execute_sleep=0",
	}, nil
}

// kernelMessage is a message of Jupyter's protocol, with the members that a client needs.
type kernelMessage struct {
	Header  kernelHeader `json:"header"`
	Parent  kernelHeader `json:"parent_header"`
	Content struct {
		Status string     `json:"status"`
		State  string     `json:"execution_state"`
		Data   mimeBundle `json:"data"`
	} `json:"content"`
}

type kernelHeader struct {
	ID   string `json:"msg_id"`
	Type string `json:"msg_type"`
}

// executeRequest returns a new request's id, header and content.
func executeRequest(code string) (id, header, content string) {
	id = rand.Text()
	quoted, _ := json.Marshal(code) // a string always encodes
	return id, fmt.Sprintf(`{"msg_id":%q,"msg_type":"execute_request","session":"bench","username":"bench","version":"5.3","date":%q}`, id, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")),
		`{"code":` + string(quoted) + `,"silent":false,"store_history":true,"user_expressions":{},"allow_stdin":false,"stop_on_error":false}`
}

// execution follows one request to its end: its reply, and the idle status after its output.
type execution struct {
	id     string
	output mimeBundle
	status string
	idle   bool
}

func (e *execution) take(m kernelMessage) {
	if m.Parent.ID != e.id {
		return
	}
	switch m.Header.Type {
	case "execute_result", "display_data":
		e.output = m.Content.Data
	case "execute_reply":
		e.status = m.Content.Status
	case "status":
		e.idle = m.Content.State == "idle"
	}
}

func (e *execution) result() (mimeBundle, error) {
	if e.status != "ok" {
		return nil, fmt.Errorf("a cell ended with status %q", e.status)
	}
	return e.output, nil
}

// directKernel is an ipykernel with nothing between it and its ZeroMQ client.
type directKernel struct {
	cmd          *exec.Cmd
	key          string
	shell, iopub *zmq4.Conn
}

func (b *bench) directKernel() (*directKernel, error) {
	dir, err := os.MkdirTemp(b.dir, "k")
	if err != nil {
		return nil, err
	}
	k, file := &directKernel{key: rand.Text()}, filepath.Join(dir, "kernel.json")
	connection := fmt.Sprintf(`{"transport":"ipc","ip":%q,"shell_port":1,"iopub_port":2,"stdin_port":3,"control_port":4,"hb_port":5,`+
		`"signature_scheme":"hmac-sha256","key":%q}`, dir+"/k", k.key)
	argv, err := b.kernelCommand(file)
	if err != nil {
		return nil, err
	}
	k.cmd = b.peer(argv...)
	if err := os.WriteFile(file, []byte(connection), 0o600); err != nil {
		return nil, err
	}
	if err := k.cmd.Start(); err != nil {
		return nil, err
	}
	b.later(func() { kill(k.cmd) })
	if k.iopub, err = b.dialKernel(dir+"/k-2", zmq4.Sub); err != nil {
		return nil, err
	}
	// The kernel binds its sockets long before it reads a request, so this subscription is in time.
	if err := k.iopub.SendMsg(zmq4.NewMsg([]byte{1})); err != nil {
		return nil, err
	}
	k.shell, err = b.dialKernel(dir+"/k-1", zmq4.Dealer)
	return k, err
}

func (b *bench) dialKernel(path string, kind zmq4.SocketType) (*zmq4.Conn, error) {
	var conn net.Conn
	err := retry(func() (err error) {
		conn, err = net.Dial("unix", path)
		return err
	})
	if err != nil {
		return nil, err
	}
	b.later(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(5 * time.Minute)) // the handshake fails too
	return zmq4.Open(conn, null.Security(), kind, zmq4.SocketIdentity(rand.Text()), false, nil)
}

// retry is for reaching a peer that is starting.
func retry(try func() error) error {
	for deadline := time.Now().Add(startPatience); ; time.Sleep(2 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

const delimiter = "<IDS|MSG>"

func (k *directKernel) execute(code string) (mimeBundle, error) {
	id, header, content := executeRequest(code)
	mac := hmac.New(sha256.New, []byte(k.key))
	mac.Write([]byte(header + "{}{}" + content))
	err := k.shell.SendMsg(zmq4.NewMsgFromString([]string{delimiter, hex.EncodeToString(mac.Sum(nil)), header, "{}", "{}", content}))
	e := execution{id: id}
	for err == nil && !e.idle {
		err = e.takeFrom(k.iopub)
	}
	for err == nil && e.status == "" {
		err = e.takeFrom(k.shell)
	}
	if err != nil {
		return nil, err
	}
	return e.result()
}

func (e *execution) takeFrom(channel *zmq4.Conn) error {
	received, err := channel.RecvMsg()
	if err != nil {
		return err
	}
	frames := received.Frames
	at := slices.IndexFunc(frames, func(frame []byte) bool { return string(frame) == delimiter })
	if at < 0 || at+5 >= len(frames) {
		return fmt.Errorf("the kernel sent %.200q", frames)
	}
	var m kernelMessage
	err = errors.Join(json.Unmarshal(frames[at+2], &m.Header), json.Unmarshal(frames[at+3], &m.Parent), json.Unmarshal(frames[at+5], &m.Content))
	e.take(m)
	return err
}
