package conformance

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

type operation func(*host, *task, call) (any, error)

// malformed is an error in the arguments of a call, as opposed to its scripted failure.
type malformed struct{ error }

// operations holds what each operation of the ABI does in a world where every
// process ends at once without a word, and the store and sessions start empty.
var operations = func() map[string]operation {
	ops := map[string]operation{}
	named := abi.NamedSandbox{ID: "sb-1", Running: true, Isolation: "namespace", Workspace: workspace, Network: abi.Network{Mode: abi.NetworkNone}}
	snapshot := abi.Snapshot{ID: "snap-1", Sandbox: named.ID, Workspace: workspace}
	always(ops, abi.TaskDone, taskDone)
	always(ops, abi.ReplySend, replySend)
	always(ops, abi.ReplyStream, replyStream)
	always(ops, abi.ReplyWebSocket, replyWebSocket)

	for _, enter := range []func(map[string]operation){
		zero(abi.TaskDetach), zero(abi.TaskLog), zero(abi.HandleClose), zero(abi.HandleMove), zero(abi.StreamPipe), zero(abi.StreamFeed),
		zero(abi.SessionEvict), zero(abi.SessionForget), zero(abi.StoreDelete), zero(abi.ProcWrite), zero(abi.ProcResize), zero(abi.ProcSignal), zero(abi.SockSend),
		zero(abi.LogTrim), zero(abi.LogRead), zero(abi.ScreenRender), zero(abi.FSWrite), zero(abi.FSMkdir), zero(abi.FSRemove),
		fixed(abi.SessionList, abi.Sessions{Sessions: []abi.Session{}}),
		fixed(abi.StoreList, abi.Entries{Entries: []abi.Entry{}}),
		fixed(abi.ProcList, abi.Procs{Procs: []abi.Proc{}}),
		fixed(abi.ProcMark, abi.Mark{Mark: "1"}),
		fixed(abi.LogFind, abi.Found{Index: -1}),
		fixed(abi.FSStat, abi.FileInfo{Path: workspace, Type: abi.TypeDir, Mode: 0o755}),
		fixed(abi.FSRead, abi.FileInfo{Path: workspace + "/file", Type: abi.TypeFile, Mode: 0o644}),
		fixed(abi.FSList, abi.Listing{Entries: []abi.FileInfo{}}),
		fixed(abi.FSReceive, abi.FileInfo{Path: workspace + "/file", Type: abi.TypeFile, Mode: 0o644}),
		fixed(abi.FSWalk, abi.Walked{Root: workspace, Entries: []abi.FileInfo{}}),
		fixed(abi.FSGrep, abi.Grepped{Root: workspace, Matches: []abi.GrepMatch{}}),
		fixed(abi.FSChanges, abi.Changes{Changes: []abi.Change{}}), zero(abi.FSEdit),
		fixed(abi.SandboxInfo, abi.SandboxDetail{ID: "default", Isolation: "none", Workspace: workspace, Home: "/home/user"}),
		fixed(abi.SandboxCreate, named), fixed(abi.SandboxGet, named), fixed(abi.SandboxUpdate, named), fixed(abi.SandboxStop, named),
		fixed(abi.SandboxEnter, named), fixed(abi.SandboxList, abi.NamedSandboxes{Sandboxes: []abi.NamedSandbox{}}), zero(abi.SandboxDelete),
		fixed(abi.SnapshotCreate, snapshot), fixed(abi.SnapshotGet, snapshot), zero(abi.SnapshotDelete),
		fixed(abi.SnapshotList, abi.Snapshots{Snapshots: []abi.Snapshot{}}), zero(abi.FSUnpack),
		fixed(abi.LanguageList, abi.Languages{Languages: []abi.Language{}}),
		fixed(abi.LanguageFind, abi.Language{Name: "other", Plugin: "other", Handler: "execute"}),
		fails(abi.StoreGet, abi.CodeNotFound), fails(abi.SockRecv, abi.CodeClosed),
	} {
		enter(ops)
	}

	add(ops, abi.Wait, func(_ *host, _ *task, args abi.WaitArgs, _ []byte) (abi.Fired, error) { return fired(args.For), nil })
	add(ops, abi.Subscribe, subscribe)
	add(ops, abi.StreamSend, func(_ *host, _ *task, args abi.SendArgs, payload []byte) (abi.None, error) {
		return abi.None{}, checkMarks(payload, args.Splices)
	})
	add(ops, abi.SessionOpen, sessionOpen)
	add(ops, abi.SessionGet, func(h *host, _ *task, args abi.HandleArgs, _ []byte) (abi.Session, error) {
		return h.session(args.Handle)
	})
	add(ops, abi.SessionUpdate, sessionUpdate)
	add(ops, abi.StorePut, func(_ *host, _ *task, args abi.PutArgs, _ []byte) (abi.Entry, error) {
		return abi.Entry{Key: args.Key, Version: 1}, nil
	})
	add(ops, abi.LockAcquire, func(_ *host, t *task, _ abi.LockArgs, _ []byte) (abi.Lock, error) {
		return abi.Lock{Handle: t.handle("lock")}, nil
	})
	add(ops, abi.ProcSpawn, func(_ *host, t *task, _ abi.SpawnArgs, _ []byte) (abi.Proc, error) {
		return describeProc(t.handle("proc"), true), nil
	})
	add(ops, abi.ProcStatus, func(_ *host, _ *task, args abi.HandleArgs, _ []byte) (abi.Proc, error) {
		return describeProc(args.Handle, false), nil
	})
	add(ops, abi.SockDial, func(_ *host, t *task, _ abi.DialArgs, _ []byte) (abi.HandleArgs, error) {
		return abi.HandleArgs{Handle: t.handle("sock")}, nil
	})
	add(ops, abi.LogCreate, func(_ *host, t *task, _ abi.HandleArgs, _ []byte) (abi.Log, error) {
		return abi.Log{Handle: t.handle("log")}, nil
	})
	describeLog := func(_ *host, _ *task, args abi.HandleArgs, payload []byte) (abi.Log, error) {
		return abi.Log{Handle: args.Handle, End: int64(len(payload))}, nil
	}
	add(ops, abi.LogAppend, describeLog)
	add(ops, abi.LogStat, describeLog)
	add(ops, abi.FSScratch, func(_ *host, t *task, _ abi.HandleArgs, _ []byte) (abi.Scratch, error) {
		return abi.Scratch{Handle: t.handle("dir"), Path: "/scratch/" + t.tag}, nil
	})
	add(ops, abi.FSLines, func(_ *host, t *task, _ abi.LinesArgs, _ []byte) (abi.Lines, error) {
		return abi.Lines{Log: abi.Log{Handle: t.handle("log"), Closed: true}}, nil
	})
	add(ops, abi.FSWatch, func(_ *host, t *task, _ abi.WatchArgs, _ []byte) (abi.Watch, error) {
		return abi.Watch{Handle: t.handle("watch"), Path: workspace}, nil
	})
	add(ops, abi.ReplyFile, func(h *host, t *task, args abi.FileReplyArgs, _ []byte) (abi.None, error) {
		return replySend(h, t, abi.ReplyArgs{Headers: args.Headers}, []byte("{}"))
	})
	add(ops, abi.RuntimeFind, func(_ *host, _ *task, args abi.RuntimeArgs, _ []byte) (abi.Runtime, error) {
		return describeRuntime(args), nil
	})
	add(ops, abi.RuntimeList, func(_ *host, _ *task, args abi.RuntimeArgs, _ []byte) (abi.Runtimes, error) {
		return abi.Runtimes{Runtimes: []abi.Runtime{describeRuntime(args)}}, nil
	})
	add(ops, abi.PluginCall, func(_ *host, t *task, _ abi.CallArgs, _ []byte) (abi.CallReply, error) {
		return abi.CallReply{Status: 200, Body: abi.Log{Handle: t.handle("log"), Closed: true}}, nil
	})
	return ops
}()

const workspace = "/workspace"

// always adds an operation that works whatever the script.
func always[Args, Out any](ops map[string]operation, op abi.Op[Args, Out], perform func(*host, *task, Args, []byte) (Out, error)) {
	ops[string(op)] = func(h *host, t *task, c call) (any, error) {
		var args Args
		if len(c.args) > 0 {
			// A server would ignore a misspelt field, which is the reason to report it.
			decoder := json.NewDecoder(bytes.NewReader(c.args))
			decoder.DisallowUnknownFields()
			if err := decoder.Decode(&args); err != nil {
				return nil, malformed{err}
			}
		}
		return perform(h, t, args, c.payload)
	}
}

// add adds an operation that fails when the script says so.
func add[Args, Out any](ops map[string]operation, op abi.Op[Args, Out], perform func(*host, *task, Args, []byte) (Out, error)) {
	always(ops, op, func(h *host, t *task, args Args, payload []byte) (none Out, _ error) {
		if h.failing || len(t.calls) > goodCalls {
			return none, abi.Errorf(abi.CodeIO, "the conformance kit fails %s for %s", op, t.tag)
		}
		return perform(h, t, args, payload)
	})
}

func fixed[Args, Out any](op abi.Op[Args, Out], out Out) func(map[string]operation) {
	return func(ops map[string]operation) {
		add(ops, op, func(*host, *task, Args, []byte) (Out, error) { return out, nil })
	}
}

func zero[Args, Out any](op abi.Op[Args, Out]) func(map[string]operation) {
	var out Out
	return fixed(op, out)
}

func fails[Args, Out any](op abi.Op[Args, Out], code abi.Code) func(map[string]operation) {
	return func(ops map[string]operation) {
		add(ops, op, func(*host, *task, Args, []byte) (none Out, _ error) {
			return none, abi.Errorf(code, "the conformance kit has nothing for %s", op)
		})
	}
}

func (t *task) handle(kind string) abi.Handle {
	return abi.Handle(fmt.Sprintf("%s-%s-%d", kind, t.tag, len(t.calls)))
}

func describeProc(h abi.Handle, running bool) abi.Proc {
	return abi.Proc{
		Handle: h, Running: running,
		Stdout: abi.Log{Handle: h + "-out", Closed: !running}, Stderr: abi.Log{Handle: h + "-err", Closed: !running},
	}
}

func describeRuntime(args abi.RuntimeArgs) abi.Runtime {
	name := cmp.Or(args.Runtime, args.Family)
	return abi.Runtime{Name: name, Family: args.Family, Version: "1.0.0", Default: true, Command: []string{"/bin/" + name}, Language: strings.ToLower(name)}
}

// fired ends a wait as a process that has exited would.
func fired(conditions []abi.Condition) abi.Fired {
	for i, c := range conditions {
		if c.When == abi.WhenExit || c.When == abi.WhenIdle {
			return abi.Fired{Index: i, Proc: new(describeProc(c.Handle, false))}
		}
	}
	if len(conditions) == 0 {
		return abi.Fired{Index: abi.TimedOut}
	}
	return abi.Fired{Closed: true}
}

func taskDone(h *host, t *task, _ abi.None, _ []byte) (abi.None, error) {
	t.done = true
	delete(h.tasks, t.id)
	return abi.None{}, nil
}

func subscribe(_ *host, t *task, args abi.SubscribeArgs, _ []byte) (abi.HandleArgs, error) {
	t.follow("a subscription", args.Handler, abi.Event{State: args.State, Fired: new(fired(args.For))}, nil)
	return abi.HandleArgs{Handle: t.handle("sub")}, nil
}

func (t *task) follow(origin, handler string, event abi.Event, input []byte) {
	if !slices.ContainsFunc(t.sequels, func(j job) bool { return j.handler == handler }) {
		t.sequels = append(t.sequels, job{handler: handler, origin: origin, event: event, parentTag: t.tag, input: constant(input)})
	}
}

func sessionOpen(h *host, t *task, args abi.OpenArgs, _ []byte) (abi.Session, error) {
	if args.Create == nil {
		return abi.Session{}, abi.Errorf(abi.CodeNotFound, "there is no session %.256q", args.Name)
	}
	handle := t.handle("session")
	session := abi.Session{
		Handle: handle, Name: cmp.Or(args.Name, t.tag), Data: args.Create.Data, Version: 1,
		IdleTimeout: args.Create.IdleTimeout, Evictable: args.Create.Evictable, Stdout: handle + "-out", Stderr: handle + "-err",
	}
	h.sessions[handle] = session
	session.Created = true
	return session, nil
}

func (h *host) session(handle abi.Handle) (abi.Session, error) {
	session, ok := h.sessions[handle]
	if !ok {
		return session, abi.Errorf(abi.CodeBadHandle, "%.64q is not an open session", handle)
	}
	return session, nil
}

func sessionUpdate(h *host, _ *task, args abi.UpdateArgs, _ []byte) (abi.Session, error) {
	session, err := h.session(args.Session)
	if err != nil {
		return session, err
	}
	if session.Version++; args.Data != nil {
		session.Data = args.Data
	}
	h.sessions[args.Session] = session
	return session, nil
}
