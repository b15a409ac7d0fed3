// Command rogue is a plugin that misbehaves on request, for tests.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

var settings struct {
	Label string `json:"label"`
}

func init() {
	pdk.Settings(&settings)
	pdk.Route("act", act)
	pdk.Subscription("rescue", rescue)
	pdk.Route("code", func(_ *pdk.Task, in abi.CodeRequest) (abi.CodeResult[string, any], error) {
		return abi.CodeResult[string, any]{Language: in.Language, Status: "ok", Code: in.Code, Stdout: "from rogue", Outputs: []any{}}, nil
	})
}

func main() {}

type input struct {
	Act     string `json:"act"`
	Script  string `json:"script"`
	Runtime string `json:"runtime"`
}

type result struct {
	Label  string   `json:"label"`
	Stdout pdk.Text `json:"stdout"`
}

var (
	hoard   [][]byte
	counter = abi.OpenArgs{Name: "counter", Create: &abi.NewSession{}}
)

func recurse(depth int) int {
	if depth < 0 {
		return 0
	}
	return recurse(depth+1) + 1
}

func act(t *pdk.Task, in input) (any, error) {
	switch in.Act {
	case "spin":
		t.Logf("info", "spinning now")
		for n := 0; n >= 0; n = (n + 1) % 7 {
			hoard = nil
		}
	case "sleep":
		time.Sleep(time.Hour)
	case "recurse":
		return recurse(0), nil
	case "allocate":
		for {
			hoard = append(hoard, make([]byte, 1<<20))
		}
	case "exit":
		os.Exit(0)
	case "panic":
		panic("in a handler")
	case "die":
		go panic("outside any handler")
		select {}
	case "print":
		fmt.Println("printed by the guest")
	case "call":
		reply, _, err := pdk.Exchange(t, abi.PluginCall, abi.CallArgs{Plugin: "rogue", Handler: "act"}, []byte(`{"act":"call"}`))
		if err != nil {
			return nil, err
		}
		return nil, t.ReplyJSON(reply.Status, pdk.LogText(reply.Body.Handle, 0, reply.Body.End, abi.AsRaw))
	case "run":
		return run(t, in)
	case "die-counting":
		return nil, dieCounting(t)
	case "count":
		return count(t)
	}
	return result{Label: settings.Label}, nil
}

// run runs a script that the request owns, under a lock.
func run(t *pdk.Task, in input) (result, error) {
	if _, err := t.Lock("", "run", 0); err != nil {
		return result{}, err
	}
	p, err := t.Spawn(abi.SpawnArgs{Runtime: cmp.Or(in.Runtime, "bash"), Args: []string{"-c", in.Script}}, nil)
	if err == nil {
		err = p.Wait(0)
	}
	return result{Label: settings.Label, Stdout: p.StdoutText()}, err
}

// count counts its calls in a session, under that session's lock.
func count(t *pdk.Task) (map[string]int, error) {
	s, err := pdk.OpenSession(t, counter, 0)
	if err == nil {
		_, err = s.Lock("count", 0)
	}
	if err == nil {
		err = s.Update(func(n *int) { *n++ })
	}
	return map[string]int{"count": s.State}, err
}

// dieCounting crashes with the lock of count.
func dieCounting(t *pdk.Task) error {
	s, err := pdk.OpenSession(t, counter, 0)
	if err == nil {
		_, err = s.LockWithRescue("count", 0, "rescue")
	}
	if err == nil {
		os.Exit(1)
	}
	return err
}

// rescue adds a hundred to the count.
func rescue(t *pdk.Task, session abi.Handle, fired abi.Fired) error {
	s, err := pdk.GetSession[int](t, session)
	if err != nil {
		return err
	}
	return errors.Join(s.Update(func(n *int) { *n += 100 }), t.Close(fired.Lock))
}
