package soak_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

// countingSession is a session whose commands add their mark to a file, and one to a variable.
// Each prints its mark, the variable and the file's lines. The two numbers differ if memory and files come apart.
type countingSession struct {
	route, field, file string
	// command takes a mark and some milliseconds to wait.
	command string
}

func countingSessions() []countingSession {
	return []countingSession{
		{"/v1/jupyter/execute", "code", "python.log", "import time\nwith open('python.log', 'a') as f: f.write('%[1]s\\n')\n" +
			"time.sleep(%[2]d / 1000); n = globals().get('n', 0) + 1; print('%[1]s', n, len(open('python.log').readlines()))"},
		{"/v1/shell/exec", "command", "shell.log", "echo %[1]s >>shell.log; sleep %[2]de-3; echo %[1]s $((++n)) $(wc -l <shell.log)"},
	}
}

// memoryWorld is a server at isolation "gvisor", which is replaced at each restart.
type memoryWorld struct {
	t      *testing.T
	server atomic.Pointer[harness.Server]
	// faults counts the pauses and restarts that have begun, and those that have ended. It is odd during one.
	faults atomic.Int64
	tally  tally
}

func (w *memoryWorld) start(args ...string) {
	const config = "[plugins.jupyter.config]\nspare = false\n"
	w.server.Store(harness.Start(w.t, harness.Options{Isolation: harness.GVisor, Config: config, Args: args, NoRace: true}))
}

// count runs a session's command, and checks its reply. It returns 0 if a pause or restart has cost it that reply.
func (w *memoryWorld) count(sandbox string, s countingSession, mark string, wait int) (n int) {
	body, _ := json.Marshal(J{"session_id": "main", "id": "main", s.field: fmt.Sprintf(s.command, mark, wait), "timeout": 100})
	before := w.faults.Load()
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post(w.server.Load().URL+"/sandboxes/"+sandbox+s.route, "application/json", bytes.NewReader(body))
	var reply struct {
		Message string
		Data    struct {
			Output  string
			Outputs []struct{ Text string }
		}
	}
	if err == nil {
		defer response.Body.Close()
		err = json.NewDecoder(response.Body).Decode(&reply)
	}
	if disturbed := before%2 == 1 || w.faults.Load() != before; disturbed && (err != nil || response.StatusCode == http.StatusServiceUnavailable) {
		w.tally.add("replies lost to a pause or restart")
		return 0
	}
	output := reply.Data.Output
	for _, part := range reply.Data.Outputs {
		output += part.Text
	}
	var lines int
	if _, bad := fmt.Sscanf(output, mark+" %d %d", &n, &lines); bad != nil || n != lines || len(strings.Fields(output)) != 3 {
		w.t.Errorf("%s in %s gave %+v (%v), want its mark and one number twice", mark, sandbox, reply, err)
	}
	w.tally.add("commands")
	return n
}

// work sends a session commands until ctx ends, and then checks that each ran once at most, and each that was answered once.
func (w *memoryWorld) work(ctx context.Context, sandbox string, s countingSession, random *rand.Rand) (audit func()) {
	answered := map[string]int{}
	for i := 0; ctx.Err() == nil && !w.t.Failed(); i++ {
		mark := fmt.Sprint(sandbox, "-", i)
		if n := w.count(sandbox, s, mark, random.IntN(400)); n > 0 {
			answered[mark] = n
		}
		time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
	}
	return func() {
		w.count(sandbox, s, "last", 0)
		file := w.server.Load().Post(w.t, "/sandboxes/"+sandbox+"/v1/file/read", J{"file": s.file}).OK().Text("data.content")
		line := map[string]int{}
		for i, mark := range strings.Fields(file) {
			if line[mark] != 0 {
				w.t.Errorf("the command %s ran twice", mark)
			}
			line[mark] = i + 1
		}
		for mark, n := range answered {
			if line[mark] != n {
				w.t.Errorf("the command %s said that it was number %d, and is on line %d of %s", mark, n, line[mark], s.file)
			}
		}
	}
}

func (w *memoryWorld) pause(sandbox string) {
	w.faults.Add(1)
	defer w.faults.Add(1)
	w.server.Load().Post(w.t, "/v1/sandboxes/"+sandbox+"/pause", J{}).OK()
	w.tally.add("pauses")
}

// fork excuses no error in its source.
func (w *memoryWorld) fork(sandbox string) {
	s := w.server.Load()
	id := s.Post(w.t, "/v1/sandboxes/"+sandbox+"/fork", J{}).OK().Text("data.id")
	for _, session := range countingSessions() {
		w.count(id, session, "fork", 0)
	}
	s.Do(w.t, "DELETE", "/v1/sandboxes/"+id, nil).OK()
	w.tally.add("forks")
}

func TestSoakMemory(t *testing.T) {
	harness.NeedPython(t, "")
	chosen := chooseSeed(t)
	w := &memoryWorld{t: t}
	w.start()
	dataDir := w.server.Load().DataDir
	restart := func(string) {
		w.faults.Add(1)
		defer w.faults.Add(1)
		w.server.Load().Stop(t)
		w.start("--data-dir", dataDir)
		w.tally.add("restarts")
	}

	ctx, cancel := context.WithCancel(t.Context())
	var traffic sync.WaitGroup
	defer traffic.Wait()
	defer cancel()
	sandboxes := make([]string, max(1, *clients/2))
	audits := make(chan func(), len(sandboxes)*len(countingSessions()))
	for i := range sandboxes {
		sandboxes[i] = fmt.Sprint("box", i)
		w.server.Load().Post(t, "/v1/sandboxes", J{"name": sandboxes[i]}).OK()
		w.server.Load().Post(t, "/sandboxes/"+sandboxes[i]+"/v1/shell/sessions/create", J{"id": "main"}).OK()
		for j, session := range countingSessions() {
			w.count(sandboxes[i], session, "first", 0)
			traffic.Go(func() { audits <- w.work(ctx, sandboxes[i], session, rand.New(rand.NewPCG(chosen, uint64(2*i+j)))) })
		}
	}

	// The first round has each fault once, however short the run is.
	random, faults := rand.New(rand.NewPCG(chosen, 1<<32)), []func(string){w.fork, w.pause, restart, w.fork, w.pause}
	for end := time.Now().Add(*duration); !t.Failed(); {
		for _, i := range random.Perm(len(faults)) {
			time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
			faults[i](sandboxes[random.IntN(len(sandboxes))])
		}
		if time.Now().After(end) {
			break
		}
	}
	cancel()
	traffic.Wait()
	close(audits)
	for audit := range audits {
		audit()
	}
	t.Logf("done: %v", w.tally.counts)
}
