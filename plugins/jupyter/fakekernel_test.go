package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

type object = map[string]any

// fakeKernel speaks the Jupyter wire protocol. The statements of its language are
// print, raise, cd and crash, and sleep and hang, of which only sleep obeys an interrupt.
type fakeKernel struct {
	*pdktest.Process
	t                     *testing.T
	conn                  connection
	folder                string
	shell, iopub, control *pdktest.Socket

	count    int
	parent   string // the header of the latest request
	sleeping bool
	// silent holds the code that ran without counting as a cell.
	silent []string
}

// rig is the plugin with scripted kernels.
type rig struct {
	*pdktest.Host
	t       *testing.T
	kernels []*fakeKernel
}

// newRig has no spare kernel, unless the settings ask for one.
func newRig(t *testing.T, settings object) *rig {
	r := &rig{Host: pdktest.New(t), t: t}
	if settings == nil {
		settings = object{}
	}
	settings["spare"] = settings["spare"] == true
	r.Settings(settings)
	r.AddRuntime(abi.Runtime{
		Name: "python3", Family: abi.FamilyKernel, Default: true, Language: python, Version: "3.12.1", Command: []string{"python3", "-m", "ipykernel_launcher"},
	})
	r.AddRuntime(abi.Runtime{Name: "ruby", Family: abi.FamilyKernel, Language: "ruby", Command: []string{"iruby"}, InterruptMode: "message"})
	r.OnSpawn(func(c pdktest.Command) pdktest.Outcome {
		k := &fakeKernel{t: t, folder: strings.TrimSuffix(c.Vars["connection_file"], "/kernel.json")}
		if err := json.Unmarshal([]byte(r.ReadFile(c.Vars["connection_file"])), &k.conn); err != nil {
			t.Error(err)
		}
		r.kernels = append(r.kernels, k)
		return pdktest.Outcome{Running: true, OnDial: k.accept, OnSignal: k.signal}
	})
	return r
}

// signal exits normally at SIGTERM, as python/shutdown.py makes a kernel do, and takes any other for an interrupt.
func (k *fakeKernel) signal(p *pdktest.Process, name string) {
	if name == "SIGTERM" {
		p.Exit(0)
		return
	}
	k.interrupt()
}

func (k *fakeKernel) accept(s *pdktest.Socket) {
	k.Process = s.Process
	for port, channel := range map[int]**pdktest.Socket{k.conn.Shell: &k.shell, k.conn.IOPub: &k.iopub, k.conn.Control: &k.control} {
		if s.Port == port || s.Path == fmt.Sprint(k.conn.IP, "-", port) {
			*channel, s.OnMessage = s, k.receive
		}
	}
}

func (k *fakeKernel) send(channel *pdktest.Socket, kind string, content object) {
	text, _ := json.Marshal(content)
	channel.Send(delimiter, "", `{"msg_type": "`+kind+`"}`, k.parent, "{}", string(text))
}

func (k *fakeKernel) receive(frames []string) {
	mac := hmac.New(sha256.New, []byte(k.conn.Key))
	mac.Write([]byte(strings.Join(frames[2:], "")))
	var request executeRequest
	if err := json.Unmarshal([]byte(frames[5]), &request); err != nil || frames[1] != fmt.Sprintf("%x", mac.Sum(nil)) {
		k.t.Errorf("the kernel got a malformed or unsigned message: %q", frames)
	}
	kind := stringMember([]byte(frames[2]), "msg_type")
	if kind == "interrupt_request" {
		k.interrupt()
		return
	}
	k.parent = frames[2]
	if kind == "kernel_info_request" || request.Silent {
		k.silent = append(k.silent, request.Code)
		k.finish(object{"status": "ok"})
		return
	}
	k.count++
	k.run(request.Code)
}

func (k *fakeKernel) run(code string) {
	reply := object{"status": "ok", "execution_count": k.count}
	for statement := range strings.SplitSeq(code, "; ") {
		switch name, argument, _ := strings.Cut(statement, " "); name {
		case "print":
			k.print(argument)
		case "cd":
			reply["payload"] = []object{{"source": "sandhost_cwd", "text": argument}}
		case "raise":
			k.raise(argument)
			return
		case "crash":
			k.Exit(9)
			return
		case "sleep", "hang":
			k.sleeping = name == "sleep"
			return
		}
	}
	k.finish(reply)
}

func (k *fakeKernel) print(text string) {
	k.send(k.iopub, "stream", object{"name": "stdout", "text": text})
}

func (k *fakeKernel) raise(name string) {
	k.send(k.iopub, "error", object{"ename": name, "evalue": "", "traceback": []string{"\x1b[31m" + name + "\x1b[0m"}})
	k.finish(object{"status": "error", "execution_count": k.count})
}

func (k *fakeKernel) finish(reply object) {
	k.sleeping = false
	k.send(k.shell, "execute_reply", reply)
	k.send(k.iopub, "status", object{"execution_state": "idle"})
}

func (k *fakeKernel) interrupt() {
	if k.sleeping {
		k.raise("KeyboardInterrupt")
	}
}
