package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

// fakeNode stands in for driver/session.cjs. The statements of its language are
// print, value, throw, chdir and exit; hang, which never answers; and exec, which
// waits for a child process until that is killed.
type fakeNode struct {
	*pdktest.Process
	control *pdktest.Socket
	// cell is the latest.
	cell     cell
	hasChild bool
}

// rig is the plugin with scripted sessions.
type rig struct {
	*pdktest.Host
	t     *testing.T
	nodes []*fakeNode
}

func newRig(t *testing.T) *rig {
	r := &rig{Host: pdktest.New(t), t: t}
	r.AddRuntime(abi.Runtime{Name: "node22", Family: abi.FamilyNode, Default: true})
	r.AddRuntime(abi.Runtime{Name: "node20", Family: abi.FamilyNode})
	r.OnSpawn(func(pdktest.Command) pdktest.Outcome {
		n := &fakeNode{}
		r.nodes = append(r.nodes, n)
		return pdktest.Outcome{Running: true, OnJobSignal: n.childKilled, OnDial: func(s *pdktest.Socket) {
			n.Process, n.control = s.Process, s
			s.OnMessage = func(frames []string) {
				n.cell = cell{}
				if line := strings.Join(frames, ""); json.Unmarshal([]byte(line), &n.cell) != nil || !strings.HasSuffix(line, "\n") {
					t.Errorf("the driver got %q", line)
				}
				n.run()
			}
		}}
	})
	return r
}

func (n *fakeNode) run() {
	n.Print(n.cell.Begin)
	n.PrintErr(n.cell.Begin)
	var o outcome
	for statement := range strings.SplitSeq(n.cell.Code, "; ") {
		switch name, argument, _ := strings.Cut(statement, " "); name {
		case "print":
			n.Print(argument)
		case "value":
			o.Result = &argument
		case "throw":
			o.Failure = failuref(argument, "thrown")
		case "chdir":
			o.Cwd = argument
		case "exit":
			n.Exit(3)
			return
		case "hang", "exec":
			n.hasChild = name == "exec"
			return
		}
	}
	n.finish(o)
}

func (n *fakeNode) finish(o outcome) {
	o.Number = n.cell.Number
	line, _ := json.Marshal(o)
	n.Print(n.cell.End)
	n.PrintErr(n.cell.End)
	n.control.Send(string(line))
}

func (n *fakeNode) childKilled(*pdktest.Process, string) {
	if n.hasChild {
		n.hasChild = false
		n.finish(outcome{TimedOut: true})
	}
}
