package pdktest_test

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

// body is what the handler "run" does in the current test.
var body func(*pdk.Task) (any, error)

var settings struct{ Limit int }

func init() {
	pdk.Settings(&settings)
	pdk.Route("run", func(t *pdk.Task, _ struct{}) (any, error) { return body(t) })
}

// run runs steps as a handler, to its end.
func run(h *pdktest.Host, steps func(*pdk.Task)) {
	body = func(t *pdk.Task) (any, error) {
		steps(t)
		return nil, nil
	}
	h.Call("run", nil).OK(nil)
}

// must's panic becomes a failed reply.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func code[T any](_ T, err error) abi.Code { return abi.CodeOf(err) }

// recorder keeps the failures that the fake reports.
type recorder struct {
	testing.TB
	failures string
}

func (r *recorder) Errorf(format string, args ...any) { r.failures += fmt.Sprintf(format, args...) }
func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

func TestWhatTheFakeCannotDoFailsTheTest(t *testing.T) {
	for want, steps := range map[string]func(*pdk.Task){
		`"brew", which is no operation`: func(t *pdk.Task) { _, _ = pdk.Do(t, abi.Op[abi.None, abi.None]("brew"), abi.None{}) },
		"with OnSpawn":                  func(t *pdk.Task) { _, _ = t.Spawn(abi.SpawnArgs{Runtime: "ruby"}, nil) },
		"would never come":              func(t *pdk.Task) { _, _ = t.Wait(0, abi.Condition{When: abi.WhenClosed, Handle: abi.Sandbox}) },
		"want success":                  func(*pdk.Task) { panic("oops") },
	} {
		r, done := &recorder{TB: t}, make(chan struct{})
		go func() {
			defer close(done)
			run(pdktest.New(r), steps)
		}()
		if <-done; !strings.Contains(r.failures, want) {
			t.Errorf("the fake reported %q, want %q", r.failures, want)
		}
	}
}

func TestOverrideLastsUntilRestored(t *testing.T) {
	h := pdktest.New(t)
	h.WriteFile("a", "real")
	restore := pdktest.Override(h, abi.FSRead, func(args abi.FileReadArgs, _ []byte) (abi.FileInfo, []byte, error) {
		return abi.FileInfo{}, []byte("not " + args.Path), nil
	})
	run(h, func(task *pdk.Task) { equal(t, string(must(task.ReadFile("a"))), "not a") })
	restore()
	run(h, func(task *pdk.Task) { equal(t, string(must(task.ReadFile("a"))), "real") })
}

func TestSettingsEndWithTheirTest(t *testing.T) {
	t.Run("set", func(t *testing.T) {
		pdktest.New(t).Settings(`{"Limit": 3}`)
		equal(t, settings.Limit, 3)
	})
	equal(t, settings.Limit, 0)
}

func TestStoreVersionsAndOwners(t *testing.T) {
	run(pdktest.New(t), func(task *pdk.Task) {
		put := func(args abi.PutArgs) abi.Code {
			_, _, err := pdk.Exchange(task, abi.StorePut, args, []byte("value"))
			return abi.CodeOf(err)
		}
		owner := must(task.Scratch("")).Handle
		equal(t, put(abi.PutArgs{Key: "a/1", IfVersion: new(int64(0))}), "")
		equal(t, put(abi.PutArgs{Key: "a/1", IfVersion: new(int64(0))}), abi.CodeConflict)
		equal(t, put(abi.PutArgs{Key: "b"}), "")
		equal(t, put(abi.PutArgs{Key: "a/2", Owner: owner}), "")
		equal(t, must(pdk.Do(task, abi.StoreList, abi.KeyArgs{Key: "a/"})).Entries, []abi.Entry{{Key: "a/1", Version: 1}})
		_, value, _ := pdk.Exchange(task, abi.StoreGet, abi.KeyArgs{Key: "b"}, nil)
		equal(t, string(value), "value")
		must(pdk.Do(task, abi.StoreDelete, abi.KeyArgs{Key: "b"}))
		equal(t, code(pdk.Do(task, abi.StoreGet, abi.KeyArgs{Key: "b"})), abi.CodeNotFound)
		equal(t, task.Close(owner), nil)
		equal(t, code(pdk.Do(task, abi.StoreGet, abi.KeyArgs{Key: "a/2", Owner: owner})), abi.CodeBadHandle)
	})
}

func TestFiles(t *testing.T) {
	h := pdktest.New(t)
	h.WriteFile("d/a", "0123")
	var scratch string
	run(h, func(task *pdk.Task) {
		scratch = must(task.Scratch("")).Path
		equal(t, h.Exists(scratch), true)
		_, _, err := pdk.Exchange(task, abi.FSWrite, abi.FileWriteArgs{Path: "/workspace/d/a", Append: true}, []byte("45"))
		equal(t, err, nil)
		_, part, _ := pdk.Exchange(task, abi.FSRead, abi.FileReadArgs{Path: "d/a", Offset: 3, Length: 2}, nil)
		equal(t, string(part), "34")
		must(pdk.Do(task, abi.FSMkdir, abi.PathArgs{Path: "d/e/f"}))
		entries := must(pdk.Do(task, abi.FSList, abi.PathArgs{Path: "d"})).Entries
		equal(t, fmt.Sprintln(len(entries), entries[0].Path, entries[0].Size, entries[1].Path, entries[1].Type), "2 a 6 e dir\n")
		equal(t, abi.CodeOf(task.WriteFile("d/a/b", nil)), abi.CodeIO)
		equal(t, code(pdk.Do(task, abi.FSRemove, abi.RemoveArgs{Path: "d"})), abi.CodeIO)
		must(pdk.Do(task, abi.FSRemove, abi.RemoveArgs{Path: "d", Recursive: true}))
		equal(t, code(task.Stat("d/e/f")), abi.CodeNotFound)
	})
	equal(t, h.Exists(scratch), false)
}

func TestLogsAndTheirConditions(t *testing.T) {
	h := pdktest.New(t)
	h.OnSpawn(func(pdktest.Command) pdktest.Outcome { return pdktest.Outcome{Stdout: "a> b> ", Running: true} })
	run(h, func(task *pdk.Task) {
		log, began := must(task.Spawn(abi.SpawnArgs{Runtime: "repl"}, nil)).Stdout.Handle, h.Now()
		equal(t, must(task.StatLog(log)).End, 0)
		equal(t, must(task.Wait(0, abi.Condition{When: abi.WhenMatch, Handle: log, Text: ">", Offset: 2})).Offset, 4)
		quiet := abi.Condition{When: abi.WhenQuiet, Handle: log, Millis: 500}
		equal(t, must(task.Wait(time.Millisecond, quiet)).Index, abi.TimedOut)
		equal(t, must(task.Wait(time.Hour, quiet)).Index, 0)
		equal(t, h.Now().Sub(began), 501*time.Millisecond)
		equal(t, must(pdk.Do(task, abi.LogFind, abi.FindArgs{Log: log, Any: []string{"z", "b", ">"}})), abi.Found{Index: 2, Offset: 1})
		equal(t, must(pdk.Do(task, abi.LogFind, abi.FindArgs{Log: log, Any: []string{"b", ">"}, Last: true})), abi.Found{Index: 1, Offset: 4})
		must(pdk.Do(task, abi.LogTrim, abi.TrimArgs{Log: log, To: 3}))
		equal(t, string(must(task.ReadLog(log, 0, 99))), "b> ")
	})
	equal(t, h.Processes()[0].Signals, []string{"SIGKILL"})
}

func TestAPipeCopiesUntilTheProcessEnds(t *testing.T) {
	h := pdktest.New(t)
	h.OnSpawn(func(pdktest.Command) pdktest.Outcome { return pdktest.Outcome{Stdout: "a\n", After: time.Hour} })
	body = func(task *pdk.Task) (any, error) {
		events := must(task.StreamEvents())
		p := must(task.Spawn(abi.SpawnArgs{Runtime: "tail", Owner: events.Handle}, nil))
		return pdk.Do(task, abi.StreamPipe, abi.PipeArgs{Stream: events.Handle, Log: p.Stdout.Handle, Until: p.Handle, Prefix: "data: ", Suffix: "\n\n"})
	}
	reply := h.Call("run", nil)
	h.Processes()[0].Print("b")
	equal(t, reply.Ended(), false)
	equal(t, reply.Drain().Events(), []pdktest.Event{{Data: `"a\n"`}, {Data: `"b"`}})
	equal(t, h.Handles(), nil)
}

func TestRuntimesAreFoundByNameOrFamily(t *testing.T) {
	h := pdktest.New(t)
	h.AddRuntime(abi.Runtime{Name: "node20", Family: abi.FamilyNode, Problem: "it is broken"})
	h.AddRuntime(abi.Runtime{Name: "node22", Family: abi.FamilyNode, Default: true})
	run(h, func(task *pdk.Task) {
		equal(t, must(pdk.Do(task, abi.RuntimeFind, abi.RuntimeArgs{Runtime: "node"})).Name, "node22")
		equal(t, code(pdk.Do(task, abi.RuntimeFind, abi.RuntimeArgs{Family: "node", Runtime: "node20"})), abi.CodeUnavailable)
		equal(t, code(pdk.Do(task, abi.RuntimeFind, abi.RuntimeArgs{Family: "python"})), abi.CodeUnavailable)
		equal(t, len(must(pdk.Do(task, abi.RuntimeList, abi.RuntimeArgs{Family: "node"})).Runtimes), 2)
	})
}
