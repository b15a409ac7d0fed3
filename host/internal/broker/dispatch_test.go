package broker

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/catalog"
	"github.com/sandhost/sandhost/workspace"
)

// AllOperations is set by ops_test.go. This package cannot import the table, as that imports this package.
var AllOperations Table

// idleMachine's processes run nothing, and end when they are signalled.
type idleMachine struct{ runtimes.Machine }

func (idleMachine) Start(_ context.Context, spec runtimes.Spec) (runtimes.Process, error) {
	_, _ = io.WriteString(spec.Stdout, strings.Join(spec.Argv[1:], " "))
	p := &idleProcess{}
	p.ctx, p.end = context.WithCancel(context.Background())
	return p, nil
}

type idleProcess struct {
	ctx context.Context
	end func()
}

func (p *idleProcess) Wait() runtimes.Exit                           { <-p.ctx.Done(); return runtimes.Exit{} }
func (p *idleProcess) SignalTree(syscall.Signal, runtimes.Mark) bool { p.end(); return false }
func (p *idleProcess) Close()                                        { p.end() }
func (*idleProcess) Input() runtimes.Input                           { return nil }
func (*idleProcess) Resize(runtimes.Size) error                      { return nil }
func (*idleProcess) Busy() bool                                      { return false }
func (*idleProcess) Signal(syscall.Signal)                           {}
func (*idleProcess) SignalForeground(syscall.Signal)                 {}
func (*idleProcess) HasChildren() bool                               { return false }
func (*idleProcess) Mark() runtimes.Mark                             { return "mark" }
func (*idleProcess) Dial(context.Context, string) (net.Conn, error)  { return nil, syscall.EPERM }

// puppet is a guest whose calls the test makes, as the one task that it is given.
type puppet struct {
	t       testing.TB
	in      *instance
	task    uint64
	results chan []byte
	// names maps the $words of a call to handles.
	names map[string]string
}

func (p *puppet) Close() {}

func (p *puppet) Deliver(frame []byte) error {
	var event abi.Event
	payload, err := abi.DecodeFrame(frame, &event)
	if event.Type == abi.EventResult {
		select {
		case p.results <- payload:
		default:
		}
	} else if p.task == 0 {
		p.task = event.Task
	}
	return err
}

// world is a broker with the plugins "a" and "b", whose files stay in a temporary folder.
type world struct {
	broker  *Broker
	sandbox *sandbox.Sandbox
	root    string
}

func newWorld(t testing.TB, grants config.Grants) *world {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil || os.Mkdir(root+"/work", 0o755) != nil {
		t.Fatal(err)
	}
	w := &world{root: root, sandbox: &sandbox.Sandbox{
		Machine: idleMachine{}, FS: workspace.Disk(), Workspace: root + "/work", Home: root, Scratch: root + "/scratch", MaxProcesses: 10,
	}}
	w.broker = New(Options{Operations: AllOperations, Log: slog.New(slog.DiscardHandler), Logs: &bytelog.Store{Memory: 4096}})
	t.Cleanup(w.broker.Close)
	var plugins []Plugin
	for _, name := range []string{"a", "b"} {
		plugins = append(plugins, Plugin{Name: name, Manifest: &manifest.Manifest{}, Grants: grants, Limits: config.PluginLimits{Store: 4096, Instances: 1}.WithDefaults()})
	}
	custom := func(name string) catalog.Runtime {
		return catalog.Runtime{Name: name, Family: catalog.Custom, Command: []string{"{program}", "{file}"}}
	}
	set, err := w.broker.Prepare(plugins, catalog.New(catalog.Options{DataDir: root, Configured: []catalog.Runtime{custom("one"), custom("two")}}), nil)
	if err != nil {
		t.Fatal(err)
	}
	w.broker.Apply(set)
	return w
}

func (w *world) puppet(t testing.TB, plugin string, sb *sandbox.Sandbox) *puppet {
	set := w.broker.Current()
	defer set.Release()
	g := set.plugins[plugin]
	p := &puppet{t: t, results: make(chan []byte, 1), names: map[string]string{}}
	p.in = &instance{generation: g, guest: p, tasks: map[uint64]*Task{}}
	g.mu.Lock()
	g.instances = append([]*instance{p.in}, g.instances...)
	g.mu.Unlock()
	if _, err := (handler{plugin: g}).start(context.Background(), Request{Sandbox: sb}, nil, func(*handle.Holder) ([]byte, error) { return nil, nil }); err != nil {
		t.Fatal(err)
	}
	return p
}

var word = regexp.MustCompile(`\$[a-z]+`)

// send makes a call from a frame, and waits a while for its result if it is pending.
func (p *puppet) send(frame []byte, patience time.Duration) (result abi.Result[json.RawMessage], payload []byte) {
	p.t.Helper()
	frame = word.ReplaceAllFunc(frame, func(name []byte) []byte {
		if string(name) == "$task" {
			return fmt.Append(nil, p.task)
		}
		return []byte(p.names[string(name)])
	})
	p.in.lock()
	answer := p.in.dispatch(frame)
	p.in.unlock()
	for {
		result = abi.Result[json.RawMessage]{}
		payload, err := abi.DecodeFrame(answer, &result)
		if err != nil || result.OK == nil && result.Pending == 0 && (result.Error == nil || result.Error.Code == "" || result.Error.Message == "") {
			p.t.Fatalf("%q is answered with %q: %v", frame, answer, err)
		}
		if result.Pending == 0 {
			return result, payload
		}
		select {
		case answer = <-p.results:
		case <-time.After(patience):
			return result, nil
		}
	}
}

func frameOf(call string) []byte {
	head, payload, _ := strings.Cut(call, "\n")
	op, args, _ := strings.Cut(head, " ")
	return fmt.Appendf(nil, `{"op":%q,"task":$task,"args":%s}`+"\n%s", op, args, payload)
}

// ok makes a call, given as "op args\npayload", that must succeed. The handle
// in its result is kept under name.
func (p *puppet) ok(name, call string) (result, payload string) {
	p.t.Helper()
	r, data := p.send(frameOf(call), time.Minute)
	if r.OK == nil {
		p.t.Fatalf("%s: %+v", call, r.Error)
	}
	var made abi.HandleArgs
	_ = json.Unmarshal(*r.OK, &made)
	p.names[name] = string(made.Handle)
	return string(*r.OK), string(data)
}

func (p *puppet) fails(code abi.Code, call string) {
	p.t.Helper()
	if r, _ := p.send(frameOf(call), time.Minute); r.Error == nil || r.Error.Code != code {
		p.t.Errorf("%s: got %+v, want %s", call, r.Error, code)
	}
}

// furnish gives the puppet a handle of most kinds.
func (p *puppet) furnish() *puppet {
	p.ok("$session", `session.open {"name":"s","create":{}}`)
	p.ok("$proc", `proc.spawn {"runtime":"one","owner":"$session","terminal":{"cols":9,"rows":2}}`)
	p.ok("$log", `log.create {"handle":"$session"}`)
	p.ok("$lock", `lock.acquire {"owner":"$session"}`)
	p.ok("$dir", `fs.scratch {}`)
	return p
}

// usesOfHandles has a call for each way to name a handle.
var usesOfHandles = []string{
	`handle.move {"handle":"$log"}`, `wait {"for":[{"when":"exit","handle":"$proc"}],"timeout":1}`,
	`subscribe {"timeout":99999,"handler":"h","carry":["$lock"]}`, `subscribe {"timeout":99999,"handler":"h","owner":"$session"}`,
	`session.get {"handle":"$session"}`, `session.update {"session":"$session","data":{}}`,
	"store.put {\"owner\":\"$session\",\"key\":\"k\"}\nv", `store.get {"owner":"$session","key":"k"}`, `store.list {"owner":"$session"}`,
	`store.delete {"owner":"$session","key":"k"}`, `lock.acquire {"owner":"$session","name":"other"}`,
	`proc.spawn {"runtime":"one","owner":"$session","output":"both"}`, `proc.status {"handle":"$proc"}`, `proc.list {"handle":"$session"}`,
	`proc.resize {"proc":"$proc","size":{"cols":5,"rows":5}}`, `proc.mark {"handle":"$proc"}`, `screen.render {"handle":"$proc"}`,
	`proc.signal {"proc":"$proc","signal":"SIGTERM","stop":true}`, `log.create {"handle":"$session"}`, "log.append {\"handle\":\"$log\"}\ntext",
	`log.stat {"handle":"$log"}`, `log.read {"log":"$log","to":9,"plain":true}`, `log.find {"log":"$log","any":["x"]}`, `log.trim {"log":"$log","to":1}`,
	`fs.scratch {"handle":"$session"}`, "reply.send {\"splices\":[{\"mark\":\"m\",\"parts\":[{\"log\":\"$log\",\"to\":4}]}]}\n\"m\"",
	`handle.close {"handle":"$session"}`,
}

var spawnOne = config.Grants{Spawn: []string{"one"}}

func TestHandlesWorkOnlyForTheirPluginAndSandbox(t *testing.T) {
	w := newWorld(t, spawnOne)
	owner := w.puppet(t, "a", w.sandbox).furnish()
	otherPlugin := w.puppet(t, "b", w.sandbox)
	otherSandbox := w.puppet(t, "a", &sandbox.Sandbox{Machine: idleMachine{}})
	otherPlugin.names, otherSandbox.names = owner.names, owner.names
	forger := w.puppet(t, "a", w.sandbox)
	for name, handle := range owner.names {
		forger.names[name] = handle + "x"
	}
	refusedOnly := []string{`proc.write {"proc":"$proc"}`, `sock.dial {"proc":"$proc"}`, `sock.recv {"handle":"$log"}`, `stream.send {"stream":"$log"}`, `reply.stream {"owner":"$session"}`}
	for _, p := range []*puppet{otherPlugin, otherSandbox, forger} {
		for _, call := range append(refusedOnly, usesOfHandles...) {
			p.fails(abi.CodeBadHandle, call)
		}
	}
	otherPlugin.fails(abi.CodeNotFound, `session.open {"name":"s"}`)
	owner.fails(abi.CodeBadHandle, `proc.status {"handle":"$log"}`)
	for _, call := range usesOfHandles {
		owner.ok("", call)
	}
	owner.fails(abi.CodeBadHandle, `session.get {"handle":"$session"}`)
}

func TestMalformedFramesGetTypedErrors(t *testing.T) {
	w := newWorld(t, spawnOne)
	p := w.puppet(t, "a", w.sandbox).furnish()
	for frame, want := range map[string]abi.Code{
		"": abi.CodeInvalid, "\x00\xff": abi.CodeInvalid, `{"op":"wait"`: abi.CodeInvalid, `{"op":7}`: abi.CodeInvalid,
		strings.Repeat("[", 100_000): abi.CodeInvalid, strings.Repeat(" ", abi.MaxFrame+1): abi.CodeLimit,
		`{"op":"fs.teleport","task":$task}`: abi.CodeUnsupported, `{"op":"task.done","task":999999}`: abi.CodeBadHandle,
	} {
		if r, _ := p.send([]byte(frame), time.Minute); r.Error == nil || r.Error.Code != want {
			t.Errorf("%.40q: got %+v, want %s", frame, r.Error, want)
		}
	}
	for _, call := range []string{
		`wait {}`, `wait {"for":7}`, `reply.send {"status":99}`, `reply.send {"headers":{"A":"b\r\nC: d"}}`,
		`handle.move {"handle":"$proc","owner":"$proc"}`, `handle.move {"handle":"$session"}`, `proc.signal {"proc":"$proc","signal":"no"}`,
		`proc.spawn {"runtime":"one","output":"session"}`, `proc.spawn {"runtime":"one","terminal":{}}`, `fs.remove {"path":"/"}`,
	} {
		p.fails(abi.CodeInvalid, call)
	}
	p.fails(abi.CodeDenied, `handle.close {"handle":"sandbox"}`)
	p.fails(abi.CodeDenied, `reply.send {"headers":{"Set-Cookie":"a=b"}}`)
	p.ok("", `reply.send {"from_a_newer_version":true}`)
	p.fails(abi.CodeConflict, `reply.send {}`)
}

func TestAllIsDeniedByDefault(t *testing.T) {
	w := newWorld(t, config.Grants{})
	p := w.puppet(t, "a", w.sandbox)
	for _, call := range []string{
		`proc.spawn {"runtime":"one"}`, `proc.spawn {"family":"bash"}`, `proc.spawn {"runtime":"absent"}`, `runtime.find {"runtime":"one"}`,
		`fs.stat {"path":"."}`, `fs.read {"path":"f"}`, `fs.list {"path":"."}`, `fs.write {"path":"f"}`, `fs.mkdir {"path":"d"}`, `fs.remove {"path":"f"}`,
		`plugin.call {"plugin":"b"}`,
	} {
		p.fails(abi.CodeDenied, call)
	}
}

func TestSpawnGrants(t *testing.T) {
	for grant, allowsTwo := range map[string]bool{"one": false, "custom:one": false, "custom": true, "*": true} {
		w := newWorld(t, config.Grants{Spawn: []string{grant}})
		p := w.puppet(t, "a", w.sandbox)
		p.ok("", `proc.spawn {"runtime":"one"}`)
		if listed, _ := p.ok("", `runtime.list {"family":"custom"}`); strings.Contains(listed, `"two"`) != allowsTwo {
			t.Errorf("%s lists %s", grant, listed)
		}
		if !allowsTwo {
			p.fails(abi.CodeDenied, `proc.spawn {"runtime":"two"}`)
		}
	}
}

func TestPathGrantsHoldThroughSymlinksAndDotDot(t *testing.T) {
	w := newWorld(t, config.Grants{Read: []string{"$WORKSPACE"}, Write: []string{"$WORKSPACE/out"}})
	p := w.puppet(t, "a", w.sandbox)
	p.ok("", "fs.write {\"path\":\"out/deep/f\"}\nmine")
	p.ok("", "fs.write {\"path\":\"out/deep/f\",\"append\":true}\n too")
	for link, target := range map[string]string{"work/out/up": "..", "work/exit": w.root, "work/link": w.root + "/work/out/deep/f"} {
		if err := os.Symlink(target, w.root+"/"+link); err != nil {
			t.Fatal(err)
		}
	}
	if _, data := p.ok("", `fs.read {"path":"link","offset":1}`); data != "ine too" {
		t.Errorf("read %q", data)
	}
	for _, call := range []string{
		`fs.write {"path":"f"}`, `fs.write {"path":"outer"}`, `fs.write {"path":"out/../f"}`, `fs.write {"path":"out/up/f"}`, `fs.remove {"path":"out/up/link"}`,
		`fs.list {"path":".."}`, `fs.list {"path":"exit"}`, `fs.stat {"path":"~/absent"}`,
	} {
		p.fails(abi.CodeDenied, call)
	}
	p.ok("", `fs.remove {"path":"out/up","recursive":true}`)
	p.ok("", `fs.stat {"path":"link"}`)

	// A scratch folder is its own plugin's alone.
	made, _ := p.ok("$dir", `fs.scratch {}`)
	var dir abi.Scratch
	_ = json.Unmarshal([]byte(made), &dir)
	write := fmt.Sprintf(`fs.write {"path":"%s/f"}`, dir.Path)
	p.ok("", write)
	w.puppet(t, "b", w.sandbox).fails(abi.CodeDenied, write)
	p.ok("", `handle.close {"handle":"$dir"}`)
	if _, err := os.Stat(dir.Path); err == nil {
		t.Error("the scratch folder is still there")
	}
}

func TestStoreLimitCountsAllStateAndIsGivenBack(t *testing.T) {
	w := newWorld(t, spawnOne)
	p := w.puppet(t, "a", w.sandbox).furnish()
	big := strings.Repeat("x", 3000)
	p.ok("", "store.put {\"owner\":\"$session\",\"key\":\"k\",\"if_version\":0}\n"+big)
	p.fails(abi.CodeConflict, `store.put {"owner":"$session","key":"k","if_version":0}`)
	more := []string{"store.put {\"key\":\"k\"}\n" + big, `session.open {"create":{"data":"` + big + `"}}`, `subscribe {"timeout":99999,"state":"` + big + `"}`}
	for _, call := range more {
		p.fails(abi.CodeLimit, call)
	}
	p.ok("", `handle.close {"handle":"$session"}`)
	p.ok("", more[0])
}

func TestLockGoesInTurnAndCanOutliveItsTask(t *testing.T) {
	w := newWorld(t, spawnOne)
	first, second := w.puppet(t, "a", w.sandbox), w.puppet(t, "a", w.sandbox)
	first.ok("$lock", `lock.acquire {}`)
	first.ok("$sub", `subscribe {"timeout":999999,"handler":"h","carry":["$lock"]}`)
	first.ok("", `task.done {}`)
	second.fails(abi.CodeTimeout, `lock.acquire {"timeout":5}`)

	third := w.puppet(t, "a", w.sandbox)
	third.names = first.names
	var wg sync.WaitGroup
	wg.Go(func() { second.ok("", `lock.acquire {}`) })
	third.ok("", `handle.close {"handle":"$sub"}`)
	wg.Wait()
}

// FuzzDispatch sends two frames, so that the second meets what the first did.
// Its plugin can write only below a temporary folder, and starts no real process.
func FuzzDispatch(f *testing.F) {
	calls := append([]string{
		`reply.stream {}`, `reply.websocket {"handler":"h"}`, `stream.pipe {"stream":"$log","log":"$log"}`, `session.list {}`, `task.done {}`,
		`stream.feed {"stream":"$log","proc":"$proc"}`,
		`language.find {"name":"x"}`, `plugin.call {"plugin":"b","handler":"h"}`, `fs.read {"path":"f","offset":1,"length":2}`, "fs.write {\"path\":\"f\"}\nx",
		`wait {"for":[{"when":"match","handle":"$log","text":"a","offset":-1},{"when":"quiet","handle":"$log","millis":1},{"when":"changed","handle":"$session"}]}`,
	}, usesOfHandles...)
	for i, call := range calls {
		f.Add(frameOf(call), frameOf(calls[(i+1)%len(calls)]))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		w := newWorld(t, config.Grants{Spawn: spawnOne.Spawn, Write: []string{"$WORKSPACE"}})
		p := w.puppet(t, "a", w.sandbox).furnish()
		p.send(bytes.Clone(first), 2*time.Millisecond)
		p.send(bytes.Clone(second), 2*time.Millisecond)
	})
}
