package main

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	startTimeout = 60 * time.Second
	// A kernel's TCP ports are picked at random from below the range that systems
	// hand out themselves. If one is taken, others are picked, up to startTries times.
	firstPort, lastPort = 10000, 32000
	startTries          = 3
)

// connection is a Jupyter connection file. With the ipc transport, each
// channel's socket is at IP + "-" + its port.
type connection struct {
	Transport  string `json:"transport"`
	IP         string `json:"ip"`
	Shell      int    `json:"shell_port"`
	IOPub      int    `json:"iopub_port"`
	Stdin      int    `json:"stdin_port"`
	Control    int    `json:"control_port"`
	Heartbeat  int    `json:"hb_port"`
	Scheme     string `json:"signature_scheme"`
	Key        string `json:"key"`
	KernelName string `json:"kernel_name"`
}

func isIPykernel(r abi.Runtime) bool {
	return slices.Contains(r.Command, "ipykernel_launcher") || slices.Contains(r.Command, "ipykernel")
}

// newConnection puts the sockets in the kernel's private folder, or on loopback.
func newConnection(r abi.Runtime, transport, folder string) connection {
	ip, port := folder+"/k", 1
	if transport == overTCP {
		ip, port = "127.0.0.1", firstPort+mathrand.IntN(lastPort-firstPort)
	}
	return connection{
		Transport: transport, IP: ip, Shell: port, IOPub: port + 1, Stdin: port + 2, Control: port + 3, Heartbeat: port + 4,
		Scheme: "hmac-sha256", Key: rand.Text(), KernelName: r.Name,
	}
}

// startOver returns a kernel that is ready for code, on the given transport.
func startOver(t *pdk.Task, r abi.Runtime, dir, transport string) (*kernel, error) {
	for try := 1; ; try++ {
		k, conn, err := spawnKernel(t, r, dir, transport)
		if err != nil {
			return nil, err
		}
		if err = k.open(t, r, conn, startTimeout); err == nil || abi.CodeOf(err) == abi.CodeCancelled {
			return k, err
		}
		how, words := k.postMortem(t)
		portTaken := transport == overTCP && (abi.CodeOf(err) == abi.CodeDenied || strings.Contains(words, "already in use"))
		if !portTaken || try == startTries {
			return k, pdk.Fail(503, "kernel %q failed to start: %s; its stderr: %s", r.Name, cmp.Or(how, err.Error()), cmp.Or(words, "(empty)"))
		}
		if err := t.Close(k.Proc); err != nil {
			return nil, err
		}
	}
}

// open makes a kernel ready for code, if it starts to listen within patience. It may be tried again.
func (k *kernel) open(t *pdk.Task, r abi.Runtime, conn connection, patience time.Duration) error {
	deadline := t.Now().Add(startTimeout)
	err := k.connect(t, conn, r.InterruptMode == "message", t.Now().Add(patience))
	if err == nil {
		err = k.greet(t, deadline)
	}
	if err == nil && r.Language == python {
		err = k.preparePython(t, deadline)
	}
	return err
}

func spawnKernel(t *pdk.Task, r abi.Runtime, dir, transport string) (*kernel, connection, error) {
	scratch, err := t.Scratch("")
	if err != nil {
		return nil, connection{}, err
	}
	conn, file := newConnection(r, transport, scratch.Path), scratch.Path+"/kernel.json"
	data, err := json.Marshal(conn)
	if err == nil {
		_, _, err = pdk.Exchange(t, abi.FSWrite, abi.FileWriteArgs{Path: file, Mode: 0o600}, data)
	}
	if err != nil {
		return nil, conn, err
	}
	k := &kernel{Key: conn.Key, Folder: scratch.Path}
	args := abi.SpawnArgs{
		Family: abi.FamilyKernel, Runtime: r.Name, Vars: map[string]string{"connection_file": file},
		Dir: dir, Resident: true, BusyFile: k.busyFile(), Label: r.Name,
	}
	if isIPykernel(r) {
		// As ipykernel's own kernelspec does. Or its debugger, which is never used
		// here, warns of frozen modules in the first reply.
		args.Env = map[string]string{"PYDEVD_DISABLE_FILE_VALIDATION": "1"}
		if r.Version != "" {
			// Or all kernels would contend for one database, and keep every cell in it.
			args.Args = []string{"--HistoryManager.hist_file=:memory:"}
		}
	}
	p, err := t.Spawn(args, nil)
	if abi.CodeOf(err) == abi.CodeNotFound && dir != "" {
		return nil, conn, pdk.Invalid("cwd", "%v; name another", err)
	} else if err != nil {
		return nil, conn, err
	}
	k.Proc = p.Handle
	return k, conn, t.Move(scratch.Handle, p.Handle)
}

func (k *kernel) connect(t *pdk.Task, conn connection, control bool, deadline time.Time) (err error) {
	dial := func(port int, protocol abi.Protocol) abi.Handle {
		args := abi.DialArgs{Proc: k.Proc, Port: port, Protocol: protocol, Timeout: pdk.Millis(until(t, deadline))}
		if conn.Transport == overUnix {
			args.Port, args.Path = 0, conn.IP+"-"+strconv.Itoa(port)
		}
		var sock abi.HandleArgs
		if err == nil {
			sock, err = pdk.Do(t, abi.SockDial, args)
		}
		return sock.Handle
	}
	k.Shell = dial(conn.Shell, abi.ProtocolZMQDealer)
	k.IOPub = dial(conn.IOPub, abi.ProtocolZMQSub)
	if control {
		k.Control = dial(conn.Control, abi.ProtocolZMQDealer)
	}
	return err
}

// greet returns once the kernel answers and its broadcasts arrive. ZeroMQ drops
// those that are sent before a subscription has taken hold.
func (k *kernel) greet(t *pdk.Task, deadline time.Time) error {
	const patience = 50 * time.Millisecond
	for t.Now().Before(deadline) {
		id, err := k.send(t, k.Shell, "kernel_info_request", abi.None{})
		if err == nil {
			_, err = k.awaitReply(t, id, deadline)
		}
		if err != nil {
			return err
		}
		if fired, err := t.Wait(patience, t.Socket(k.IOPub).Readable()); err != nil || fired.Index != abi.TimedOut {
			return err
		}
	}
	return errSilent
}
