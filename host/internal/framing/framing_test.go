package framing

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"reflect"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/sandhost/sandhost/abi"
)

// drain returns the messages of a connection, up to an error that must be want.
func drain(t *testing.T, c *Conn, want error) (messages [][]string) {
	t.Helper()
	for {
		frames, err := c.Receive()
		if err != nil {
			if !errors.Is(err, want) {
				t.Fatalf("got %v, want %v", err, want)
			}
			return messages
		}
		var message []string
		for _, frame := range frames {
			message = append(message, string(frame.Data))
		}
		messages = append(messages, message)
	}
}

func copyOf(t *testing.T, c *Conn) (state State) {
	t.Helper()
	data, err := json.Marshal(c.State())
	if err != nil || json.Unmarshal(data, &state) != nil {
		t.Fatalf("the state does not pass through JSON: %v", err)
	}
	return state
}

func TestAMessageIsWholeWhereverItIsCut(t *testing.T) {
	long := bytes.Repeat([]byte("\xff\x00"), 200)
	zmq := &Conn{protocol: abi.ProtocolZMQDealer}
	command := []byte{flagCommand, 4, 'P', 'I', 'N', 'G'}
	for protocol, c := range map[abi.Protocol]struct {
		wire []byte
		want [][]string
	}{
		abi.ProtocolLines: {[]byte("one\n\nthree\n"), [][]string{{"one"}, {""}, {"three"}}},
		abi.ProtocolZMQDealer: {
			slices.Concat(zmq.Encode([][]byte{[]byte("a"), nil, long}), command, zmq.Encode([][]byte{[]byte("last")})),
			[][]string{{"a", "", string(long)}, {"last"}},
		},
	} {
		for cut := range len(c.wire) + 1 {
			first := Resume(io.MultiReader(bytes.NewReader(c.wire[:cut]), iotest.ErrReader(os.ErrDeadlineExceeded)), State{Protocol: protocol})
			got := drain(t, first, os.ErrDeadlineExceeded)
			// The second is saved again before it has read anything.
			second := Resume(iotest.ErrReader(io.EOF), copyOf(t, first))
			got = append(got, drain(t, Resume(bytes.NewReader(c.wire[cut:]), copyOf(t, second)), io.EOF)...)
			if !reflect.DeepEqual(got, c.want) {
				t.Fatalf("%s, cut at %d: got %q", protocol, cut, got)
			}
		}
	}
}

func TestMessagesThatWereReadAheadAreSaved(t *testing.T) {
	c := Resume(bytes.NewReader([]byte("one\ntwo\nthr")), State{Protocol: abi.ProtocolLines})
	if _, err := c.Receive(); err != nil {
		t.Fatal(err)
	}
	if got := drain(t, Resume(bytes.NewReader([]byte("ee\n")), copyOf(t, c)), io.EOF); !reflect.DeepEqual(got, [][]string{{"two"}, {"three"}}) {
		t.Errorf("got %q", got)
	}
}
