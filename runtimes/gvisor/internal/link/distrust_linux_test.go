package link

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

// mockInit connects a client to an init that answers each operation with a fixed result, and leaves the others unanswered.
// The test can write frames of its own to raw.
func mockInit(t *testing.T, results map[byte]any) (_ *Client, raw io.Writer) {
	stdin, toInit, err := os.Pipe()
	check(t, err)
	fromInit, stdout, err := os.Pipe()
	check(t, err)
	conn := wire.New(wire.Init, stdin, stdout)
	results[byte(wire.Hello)] = wire.Version
	go conn.Run(func(key wire.Key, _ []byte) {
		if result, ok := results[key.Slot]; ok {
			conn.Post(key, wire.Encode((*wire.Failure)(nil), result))
		}
	})
	c, err := Connect(t.Context(), &Transport{fromInit, toInit})
	check(t, err)
	t.Cleanup(c.Close)
	return c, stdout
}

func frame(kind, slot byte, id uint64, payload []byte) []byte {
	head := binary.LittleEndian.AppendUint32(nil, uint32(len(payload)))
	return append(binary.LittleEndian.AppendUint64(append(head, kind, slot), id), payload...)
}

func TestAFrameThatBreaksARuleEndsTheLink(t *testing.T) {
	const message, data, credit, resume = 1, 2, 4, 7
	for name, frames := range map[string]func(process uint64) []byte{
		"text":           func(uint64) []byte { return []byte("this is no frame at all\n") },
		"a huge reply":   func(uint64) []byte { return frame(message, 0, 1, make([]byte, wire.MaxReply+1)) },
		"a wrong kind":   func(uint64) []byte { return frame(resume, 0, 0, nil) },
		"a false credit": func(id uint64) []byte { return frame(credit, wire.SlotInput, id, []byte{9}) },
		"too much output": func(id uint64) []byte {
			return slices.Repeat(frame(data, wire.SlotOutput, id, make([]byte, 1024)), wire.Window/1024+1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, raw := mockInit(t, map[byte]any{byte(wire.Start): 2})
			out := new(output)
			out.gate.Lock()
			spec := script("", out)
			spec.Stdin = true
			p, err := c.Start(t.Context(), spec, nil)
			check(t, err)
			_, _ = raw.Write(frames(p.id)) // the client may stop reading
			<-c.Done()
			out.gate.Unlock()
			if _, err := c.Files(nil).Stat("/"); !errors.Is(c.Err(), wire.ErrProtocol) || !errors.Is(err, runtimes.ErrStopped) {
				t.Errorf("the link has ended with %v, and a call with %v", c.Err(), err)
			}
			if exit := p.Wait(); exit.Signal != syscall.SIGKILL || p.SignalTree(0, "") || len(out.String()) > wire.Window {
				t.Errorf("the process has ended with %+v, after %d bytes", exit, len(out.String()))
			}
		})
	}
}

func TestAFalseAnswerAboutAFileEndsTheLink(t *testing.T) {
	for name, c := range map[string]struct {
		op     byte
		result any
	}{
		"a name that leads out": {byte(wire.ReadDir), []wire.Entry{{Name: "../etc"}}},
		"too many entries":      {byte(wire.ReadDir), []wire.Entry{{Name: "a"}, {Name: "b"}}},
		"a list that is cut":    {byte(wire.ReadDir), uint64(1 << 40)},
		"too many bytes":        {byte(wire.Read), []byte("abc")},
	} {
		client, _ := mockInit(t, map[byte]any{byte(wire.Open): wire.Stat{}, c.op: c.result})
		f, err := client.Files(nil).OpenFile("/file", os.O_RDONLY, 0)
		check(t, err)
		if c.op == byte(wire.Read) {
			_, err = f.Read(make([]byte, 2))
		} else {
			_, err = f.ReadDir(1)
		}
		if err == nil || !errors.Is(client.Err(), wire.ErrProtocol) {
			t.Errorf("%s: got %v, and the link has %v", name, err, client.Err())
		}
	}
}

func TestAnAcceptedConnectionIsAlwaysFromLoopback(t *testing.T) {
	for _, claim := range []string{"192.0.2.1:80", "nonsense"} {
		c, _ := mockInit(t, map[byte]any{byte(wire.ListenTCP): wire.None{}, byte(wire.Accept): wire.Ends{Local: claim, Remote: claim}})
		at := freePort(t)
		l, err := c.Listen(t.Context(), at)
		check(t, err)
		accepted, err := l.Accept()
		check(t, err)
		if from := accepted.(*conn).remote; accepted.LocalAddr().String() != at.String() || !from.Addr().IsLoopback() {
			t.Errorf("%s: from %v to %v", claim, from, accepted.LocalAddr())
		}
	}
}

func TestACallThatIsGivenUpLeavesNothing(t *testing.T) {
	c, _ := mockInit(t, map[byte]any{})
	cause := errors.New("the caller has gone")
	ctx, cancel := context.WithCancelCause(t.Context())
	failed := make(chan error)
	go func() {
		_, err := c.Start(ctx, script("", new(output)), nil)
		failed <- err
	}()
	counts := func() (calls, objects int) {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.calls), len(c.objects)
	}
	eventually(t, "the call is sent", func() bool { calls, _ := counts(); return calls == 1 })
	cancel(cause)
	err := <-failed
	if calls, objects := counts(); !errors.Is(err, cause) || calls+objects != 0 {
		t.Errorf("got %v, and %d calls and %d objects are left", err, calls, objects)
	}
}

func TestSilenceEndsTheLinkUnlessTheSandboxIsFrozen(t *testing.T) {
	c, _ := mockInit(t, map[byte]any{})
	thawed := c.ExpectSilence()
	defer c.expectAnswer(time.Millisecond)()
	time.Sleep(50 * time.Millisecond) // nothing must happen, so there is no event to wait for
	check(t, c.Err())
	thawed()
	if c.HasOrphans(); !errors.Is(c.Err(), errSilent) {
		t.Errorf("the link has ended with %v", c.Err())
	}
}
