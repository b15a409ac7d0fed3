package pdktest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

func TestEachSandboxHasItsOwnFilesAndHandles(t *testing.T) {
	h := pdktest.New(t)
	h.OnSpawn(func(pdktest.Command) pdktest.Outcome { return pdktest.Outcome{Running: true} })
	run(h, func(task *pdk.Task) {
		outside := must(task.Spawn(abi.SpawnArgs{Runtime: "sleep", Owner: abi.Sandbox}, nil))
		must(task.CreateSandbox(abi.NewSandbox{Name: "a", Workspace: "/app"}))
		equal(t, code(task.CreateSandbox(abi.NewSandbox{Name: "a"})), abi.CodeConflict)
		must(task.Enter("a"))
		equal(t, task.WriteFile("f", []byte("inside")), nil)
		equal(t, abi.CodeOf(outside.Refresh()), abi.CodeBadHandle)
		must(task.Spawn(abi.SpawnArgs{Runtime: "sleep", Owner: abi.Sandbox}, nil))
	})
	equal(t, h.In("a").ReadFile("/app/f"), "inside")
	equal(t, h.Exists("/app/f"), false)
	run(h, func(task *pdk.Task) {
		began := must(task.GetSandbox("a")).StartedAt
		must(task.StopSandbox("a"))
		equal(t, []bool{h.Processes()[0].Running(), h.Processes()[1].Running()}, []bool{true, false})
		equal(t, code(task.EnterRunning("a")), abi.CodeConflict)
		equal(t, must(task.Enter("a")).StartedAt > began, true)
	})
}

func TestSnapshotsForksAndLifetimes(t *testing.T) {
	h := pdktest.New(t)
	a := h.AddSandbox(abi.NewSandbox{Name: "a", Lifetime: 1000, OnExpiry: abi.ExpiryStop})
	a.WriteFile("f", "old")
	run(h, func(task *pdk.Task) {
		equal(t, must(task.CreateSnapshot(abi.NewSnapshot{Sandbox: "a", Name: "s"})).Size, 3)
		a.WriteFile("f", "new")
		must(task.CreateSandbox(abi.NewSandbox{Name: "copy", Snapshot: "s", Labels: map[string]string{"l": "1"}}))
		must(task.CreateSandbox(abi.NewSandbox{Name: "fork", Fork: "a", Lifetime: 1000}))
		equal(t, h.In("copy").ReadFile("f")+h.In("fork").ReadFile("f"), "oldnew")
		equal(t, len(must(task.ListSandboxes("l"))), 1)
		restore := abi.SandboxChange{Sandbox: "a", Restore: new("s")}
		equal(t, code(task.UpdateSandbox(restore)), abi.CodeConflict)

		must(task.UpdateSandbox(abi.SandboxChange{Sandbox: "fork", Extend: 1000}))
		equal(t, task.Sleep(1500*time.Millisecond), nil)
		must(task.UpdateSandbox(restore))
		equal(t, a.ReadFile("f"), "old")
		equal(t, len(h.Sandboxes()), 3)

		equal(t, task.DeleteSandbox("copy"), nil)
		equal(t, task.DeleteSnapshot(must(task.GetSnapshot("s")).ID), nil)
		equal(t, len(must(task.ListSnapshots(""))), 0)
	})
	h.Advance(time.Second)
	equal(t, h.Sandboxes(), []abi.NamedSandbox{a.Sandbox()})
}

func TestAWatchSeesWhatTheTestChanges(t *testing.T) {
	h := pdktest.New(t)
	body = func(task *pdk.Task) (any, error) {
		watch := must(pdk.Do(task, abi.FSWatch, abi.WatchArgs{Path: ".", Filter: abi.Filter{Include: []string{"*.go"}}}))
		must(task.Wait(0, abi.Condition{When: abi.WhenFiles, Handle: watch.Handle, Offset: 2}))
		var told string
		for _, c := range must(pdk.Do(task, abi.FSChanges, abi.ChangesArgs{Watch: watch.Handle, After: 1})).Changes {
			told += fmt.Sprintln(c.Number, c.Kind, c.File.Path)
		}
		return told, nil
	}
	reply := h.Start("run", nil)
	for _, name := range []string{"d/a.go", "b.txt", "d/a.go"} {
		h.WriteFile(name, "x")
	}
	h.Remove("d")
	var got string
	reply.OK(&got)
	equal(t, got, "2 write /workspace/d/a.go\n3 remove /workspace/d/a.go\n")
}

func TestASocketKeepsLargeFramesInLogsAndOutlastsItsPeer(t *testing.T) {
	h := pdktest.New(t)
	large := strings.Repeat("x", abi.InlineFrame+1)
	h.OnSpawn(func(pdktest.Command) pdktest.Outcome {
		return pdktest.Outcome{Running: true, OnDial: func(s *pdktest.Socket) {
			s.OnMessage = func(frames []string) { s.Send(frames[1], large); s.Close() }
		}}
	})
	run(h, func(task *pdk.Task) {
		socket := must(must(task.Spawn(abi.SpawnArgs{Runtime: "peer"}, nil)).Dial("s", abi.ProtocolZMQDealer, 0))
		equal(t, socket.Send([]byte("a"), []byte("b")), nil)
		must(task.Wait(0, socket.Readable()))
		frames := must(socket.Receive())[0]
		equal(t, string(frames[0].Data)+string(must(task.ReadLog(frames[1].Log, 0, int64(frames[1].Size)))), "b"+large)
		equal(t, code(socket.Receive()), abi.CodeClosed)
		equal(t, abi.CodeOf(socket.Send(nil)), abi.CodeClosed)
	})
}
