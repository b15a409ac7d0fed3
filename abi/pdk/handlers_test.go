package pdk_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

// body is what the handlers "run" and "later" do in the current test.
var body func(t *pdk.Task, n int) (any, error)

type input struct{ N int }

func init() {
	pdk.Route("run", func(t *pdk.Task, in input) (any, error) { return body(t, in.N) })
	pdk.Subscription("later", func(t *pdk.Task, n int, _ abi.Fired) error {
		_, err := body(t, n)
		return err
	})
	pdk.Subscription("rescue", func(t *pdk.Task, session abi.Handle, fired abi.Fired) error {
		s, err := pdk.GetSession[[]string](t, session)
		return errors.Join(err, t.Sleep(time.Second), s.Update(func(all *[]string) { *all = append(*all, "rescued") }), t.Close(fired.Lock))
	})
	pdk.Messages("echo", func(t *pdk.Task, prefix string, from pdk.Stream, message []byte) error {
		return errors.Join(t.Sleep(time.Duration(len(message))*time.Second), from.Send(prefix+string(message)))
	})
}

func TestErrorsBecomeStatuses(t *testing.T) {
	h := pdktest.New(t)
	for status, err := range map[int]error{
		418: pdk.Fail(418, "teapot"),
		422: pdk.Invalid("size", "is odd"),
		403: fmt.Errorf("wrapped: %w", abi.Errorf(abi.CodeDenied, "no grant")),
		504: abi.Errorf(abi.CodeTimeout, "slow"),
		500: errors.New("plain"),
	} {
		body = func(*pdk.Task, int) (any, error) { return nil, err }
		reply := h.Call("run", nil).Fails(status, err.Error())
		if named := strings.Contains(string(reply.Body), `"loc":["body","size"]`); named != (status == 422) {
			t.Errorf("%v gave %s", err, reply.Body)
		}
	}
	h.Call("run", `{"N": "one"}`).Fails(422, `does not fit handler "run"`)
	h.Call("absent", nil).Fails(501, `no handler "absent"`)
}

func TestAPanicCostsOnlyItsTaskAndFreesItsLock(t *testing.T) {
	h := pdktest.New(t)
	body = func(task *pdk.Task, n int) (any, error) {
		_, err := task.Lock("", "turn", 0)
		err = errors.Join(err, task.Sleep(time.Second))
		return 1 / n, err
	}
	doomed, waiting := h.Start("run", input{0}), h.Start("run", input{1})
	doomed.Fails(500, "divide by zero")
	waiting.OK(nil)
	if logged := h.Logged(); len(logged) != 1 || logged[0].Level != "error" || !strings.Contains(logged[0].Message, "handlers_test.go") {
		t.Errorf("logged %v, want the stack", logged)
	}
}

func TestInterleavedTasksLoseNoUpdate(t *testing.T) {
	h := pdktest.New(t)
	body = func(task *pdk.Task, n int) (any, error) {
		s, err := pdk.OpenSession(task, abi.OpenArgs{Name: "s", Create: &abi.NewSession{}}, []int{})
		err = errors.Join(err, task.Sleep(time.Duration(n)*time.Second), s.Update(func(all *[]int) { *all = append(*all, n) }))
		return s.State, err
	}
	// More tasks than an instance keeps workers for, which end in reverse order.
	const tasks = 100
	var replies []*pdktest.Reply
	for n := tasks; n > 0; n-- {
		replies = append(replies, h.Start("run", input{n}))
	}
	for i, reply := range replies {
		var got []int
		if reply.OK(&got); len(got) != tasks-i || !slices.IsSorted(got) {
			t.Fatalf("task %d saw %v", tasks-i, got)
		}
	}
}

func TestOnlyADetachedTaskOutlivesItsClient(t *testing.T) {
	h := pdktest.New(t)
	var ended [2]error
	body = func(task *pdk.Task, n int) (_ any, err error) {
		if n == 1 {
			err = task.Detach()
		}
		ended[n] = errors.Join(err, task.Sleep(time.Second), errors.New("woke"))
		return nil, nil
	}
	h.Start("run", input{0}).Disconnect()
	h.Start("run", input{1}).Disconnect()
	if h.Advance(time.Second); abi.CodeOf(ended[0]) != abi.CodeCancelled || fmt.Sprint(ended[1]) != "woke" {
		t.Errorf("the tasks ended with %q", ended)
	}
}

func TestASubscriptionCarriesALockThroughASwap(t *testing.T) {
	h := pdktest.New(t)
	body = func(task *pdk.Task, n int) (any, error) {
		if n == 7 {
			return nil, errors.New("nobody hears this")
		}
		lock, err := task.Lock("", "turn", time.Second)
		if err != nil {
			return nil, err
		}
		return task.Subscribe(abi.SubscribeArgs{Handler: "later", Timeout: 60_000, Carry: []abi.Handle{lock}}, 7)
	}
	h.Call("run", nil).OK(nil)
	h.Swap()
	h.Call("run", nil).Fails(504, "still held")
	h.Advance(time.Minute)
	if logged := h.Logged(); len(logged) != 1 || !strings.Contains(logged[0].Message, "nobody hears this") || len(h.Handles()) > 0 {
		t.Errorf("logged %v, and left %v", logged, h.Handles())
	}
}

func TestARescueHasALockBeforeItsQueue(t *testing.T) {
	h := pdktest.New(t)
	var seen []string
	body = func(task *pdk.Task, n int) (any, error) {
		s, _ := pdk.OpenSession(task, abi.OpenArgs{Name: "s", Create: &abi.NewSession{}}, []string{})
		lock, err := s.LockWithRescue("turn", 0, "rescue")
		seen = s.State
		if n == 0 {
			panic("with the lock")
		}
		return nil, errors.Join(err, task.Close(lock))
	}
	h.Call("run", input{0}).Fails(500, "with the lock")
	for range 2 { // the first finds the session changed while it waited, and leaves nothing to rescue
		if h.Call("run", input{1}).OK(nil); !slices.Equal(seen, []string{"rescued"}) {
			t.Errorf("the session holds %q", seen)
		}
	}
}

func TestTextIsSplicedIntoTheReply(t *testing.T) {
	h := pdktest.New(t)
	body = func(task *pdk.Task, _ int) (any, error) {
		log, _ := pdk.Do(task, abi.LogCreate, abi.HandleArgs{})
		log, _, err := pdk.Exchange(task, abi.LogAppend, abi.HandleArgs{Handle: log.Handle}, []byte(`{"a":"é"}`+"\x1b[1mb\r\n\xff"))
		field := []abi.Part{{Log: log.Handle, To: 10, Field: "a"}}
		return []pdk.Text{
			{},
			pdk.LogText(log.Handle, 0, 7, abi.AsText),
			pdk.LogText(log.Handle, 0, 10, abi.AsRaw),
			pdk.LogText(log.Handle, 10, log.End, abi.AsPlain),
			pdk.LogText(log.Handle, log.End-1, log.End, abi.AsBase64),
			{Parts: field},
			pdk.Literal("abcdef").Cut(3),
		}, err
	}
	const want = `["","{\"a\":\"",{"a":"é"},"b\n�","/w==","é","ab\n[... 3 characters truncated ...]\nf"]`
	if got := string(h.Call("run", nil).Envelope().Data); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWebSocketMessagesAreHandledInOrder(t *testing.T) {
	h := pdktest.New(t)
	body = func(task *pdk.Task, _ int) (any, error) { return task.AcceptWebSocket("", "echo", "> ") }
	socket := h.Call("run", nil)
	socket.Send("slow")
	socket.Send("x")
	if h.Advance(time.Minute); !slices.Equal(socket.Messages, []string{`"> slow"`, `"> x"`}) {
		t.Errorf("got %q", socket.Messages)
	}
}

func TestFeedTakesItsMessagesUntilItsConditionHolds(t *testing.T) {
	h := pdktest.New(t)
	h.OnSpawn(func(pdktest.Command) pdktest.Outcome {
		return pdktest.Outcome{Running: true, OnInput: func(p *pdktest.Process, input string) { p.Print(input) }}
	})
	body = func(task *pdk.Task, _ int) (any, error) {
		p, _ := task.Spawn(abi.SpawnArgs{Runtime: "sh", OpenStdin: true, Owner: abi.Sandbox}, nil)
		socket, _ := task.AcceptWebSocket("", "echo", "> ")
		enough := abi.Condition{When: abi.WhenMatch, Handle: p.Stdout.Handle, Text: "ac"}
		return pdk.Do(task, abi.StreamFeed, abi.FeedArgs{Stream: socket.Handle, Proc: p.Handle, Prefix: "<", Except: "b", Until: []abi.Condition{enough}})
	}
	socket := h.Call("run", nil)
	for _, message := range []string{`<"a"`, `<"b"`, `"x"`, `<"c"`, `<"d"`} {
		socket.Send(message)
		h.Advance(time.Minute)
	}
	if got := strings.NewReplacer(`\\`, "", `\`, "", `"`, "").Replace(strings.Join(socket.Messages, ",")); got != "> <b,> x,> <d" {
		t.Errorf("the handler got %s", got)
	}
}

func TestMarshalAndUnmarshal(t *testing.T) {
	type point struct {
		Name string `json:"name"`
		X    int    `json:"x"`
	}
	var p point
	if err := pdk.Unmarshal([]byte(` {"name": "<a b>", "x": 7} `), &p); err != nil || p != (point{"<a b>", 7}) {
		t.Errorf("got %+v, %v", p, err)
	}
	if text, err := pdk.Marshal(&p); err != nil || string(text) != `{"name":"<a b>","x":7}` {
		t.Errorf("got %s, %v", text, err)
	}
	if err := pdk.Unmarshal([]byte(`{"x":07}`), new(point)); err == nil {
		t.Error("invalid JSON was accepted")
	}
}
