// Package framing cuts a connection into messages, by one of the ABI's protocols.
package framing

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"

	"github.com/sandhost/sandhost/abi"
)

const (
	// MaxMessage bounds the bytes that are kept of one message.
	MaxMessage = 32 << 20
	// MaxFrames bounds the frames of one message.
	MaxFrames = 1024

	bufferSize = 16 << 10
)

// Frame is one part of a message. Data is nil where Size went past [MaxMessage].
type Frame struct {
	Size int
	Data []byte
}

// Dropped reports whether the frame's bytes were discarded.
func (f Frame) Dropped() bool { return len(f.Data) < f.Size }

// Conn reads the messages of a connection, and encodes those that are to be written to it.
type Conn struct {
	in       *bufio.Reader
	replay   *bytes.Reader // what in reads before the connection
	protocol abi.Protocol
	partial  Partial
}

// Partial is as much of a message as has come.
type Partial struct {
	// Frames are whole, and hold Kept bytes.
	Frames []Frame `json:",omitempty"`
	Kept   int     `json:",omitempty"`
	// Frame is the line or the frame that has begun, if any.
	Frame *Frame `json:",omitempty"`
	// Flags are a ZMTP frame's, and Left counts the bytes that it lacks.
	Flags byte `json:",omitempty"`
	Left  int  `json:",omitempty"`
}

// State is all that a [Conn] has read and not returned. It is stored: keep the names of its fields, and of those within.
type State struct {
	Protocol abi.Protocol
	Partial  Partial
	Buffered []byte `json:",omitempty"`
}

// Check fails for a protocol that this host does not have.
func Check(protocol abi.Protocol) error {
	switch protocol {
	case abi.ProtocolRaw, abi.ProtocolLines, abi.ProtocolZMQDealer, abi.ProtocolZMQSub:
		return nil
	}
	return abi.Errorf(abi.CodeUnsupported, "there is no socket protocol %q", protocol)
}

// Open does the protocol's handshake. ZeroMQ peers know the socket by identity.
func Open(conn net.Conn, protocol abi.Protocol, identity string) (*Conn, error) {
	c := Resume(conn, State{Protocol: protocol})
	var err error
	switch protocol {
	case abi.ProtocolZMQDealer:
		_, err = zmq4.Open(conn, null.Security(), zmq4.Dealer, zmq4.SocketIdentity(identity), false, nil)
	case abi.ProtocolZMQSub:
		if _, err = zmq4.Open(conn, null.Security(), zmq4.Sub, zmq4.SocketIdentity(identity), false, nil); err == nil {
			_, err = conn.Write(c.Encode([][]byte{{1}})) // subscribe to the empty prefix
		}
	}
	return c, err
}

// Resume goes on reading where another [Conn] was when it gave its state.
func Resume(conn io.Reader, state State) *Conn {
	replay := bytes.NewReader(state.Buffered)
	return &Conn{in: bufio.NewReaderSize(io.MultiReader(replay, conn), bufferSize), replay: replay, protocol: state.Protocol, partial: state.Partial}
}

// State is for [Resume]. No Receive may be under way, or begin while the state is in use.
func (c *Conn) State() State {
	buffered, _ := c.in.Peek(c.in.Buffered()) // it has that many
	unread := *c.replay
	rest, _ := io.ReadAll(&unread) // it is in memory
	return State{Protocol: c.protocol, Partial: c.partial, Buffered: slices.Concat(buffered, rest)}
}

func (c *Conn) isZMQ() bool {
	return c.protocol == abi.ProtocolZMQDealer || c.protocol == abi.ProtocolZMQSub
}

// Encode returns the bytes of one message. It may be called during a Receive.
func (c *Conn) Encode(frames [][]byte) (message []byte) {
	// The library would make two writes a frame, and the peer would wake for each.
	for i, frame := range frames {
		if c.isZMQ() {
			message = appendZMQHead(message, len(frame), i < len(frames)-1)
		}
		message = append(message, frame...)
	}
	return message
}

// The flags of a ZMTP 3 frame.
const flagMore, flagLong, flagCommand = 1, 2, 4

func appendZMQHead(to []byte, size int, more bool) []byte {
	var flags byte
	if more {
		flags = flagMore
	}
	if size <= math.MaxUint8 {
		return append(to, flags, byte(size))
	}
	return binary.BigEndian.AppendUint64(append(to, flags|flagLong), uint64(size))
}

// Receive waits for one message. If the connection's deadline ends it, the next call goes on with the same message.
func (c *Conn) Receive() ([]Frame, error) {
	switch {
	case c.isZMQ():
		return c.receiveZMQ()
	case c.protocol == abi.ProtocolLines:
		return c.receiveLine()
	}
	if _, err := c.in.Peek(1); err != nil {
		return nil, err
	}
	data := make([]byte, c.in.Buffered())
	_, err := io.ReadFull(c.in, data)
	return []Frame{{Size: len(data), Data: data}}, err
}

func (c *Conn) receiveLine() ([]Frame, error) {
	if c.partial.Frame == nil {
		c.partial.Frame = &Frame{}
	}
	for line := c.partial.Frame; ; {
		piece, err := c.in.ReadSlice('\n')
		piece = bytes.TrimSuffix(piece, []byte{'\n'})
		if line.Size += len(piece); line.Size <= MaxMessage {
			line.Data = append(line.Data, piece...)
		} else {
			line.Data = nil
		}
		if err == nil {
			c.partial = Partial{}
			return []Frame{*line}, nil
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
	}
}

// receiveZMQ reads ZMTP 3 frames itself, since the library allocates whatever
// size the peer announces.
func (c *Conn) receiveZMQ() ([]Frame, error) {
	for p := &c.partial; len(p.Frames) < MaxFrames; {
		if p.Frame == nil {
			if err := c.readZMQHead(); err != nil {
				return nil, err
			}
		}
		if err := c.readZMQBody(); err != nil {
			return nil, err
		}
		frame := *p.Frame
		if p.Frame = nil; p.Flags&flagCommand != 0 {
			continue
		}
		p.Frames, p.Kept = append(p.Frames, frame), p.Kept+len(frame.Data)
		if p.Flags&flagMore == 0 {
			message := p.Frames
			*p = Partial{}
			return message, nil
		}
	}
	return nil, fmt.Errorf("a message has more than %d frames", MaxFrames)
}

// readZMQHead begins a frame. It consumes nothing until the whole head has come.
func (c *Conn) readZMQHead() error {
	const short, long = 2, 9
	head, err := c.in.Peek(short)
	if err == nil && head[0]&flagLong != 0 {
		head, err = c.in.Peek(long)
	}
	if err != nil {
		return err
	}
	size := int(head[1])
	if len(head) == long {
		size = int(min(binary.BigEndian.Uint64(head[1:]), 1<<53))
	}
	c.partial.Frame, c.partial.Flags, c.partial.Left = &Frame{Size: size}, head[0], size
	_, err = c.in.Discard(len(head))
	return err
}

// readZMQBody reads the rest of the frame that has begun, and discards that of a command or a message too large.
func (c *Conn) readZMQBody() error {
	p, frame := &c.partial, c.partial.Frame
	if frame.Size > MaxMessage-p.Kept || p.Flags&flagCommand != 0 {
		n, err := c.in.Discard(p.Left)
		p.Left -= n
		return err
	}
	had := len(frame.Data)
	frame.Data = slices.Grow(frame.Data, p.Left)
	n, err := io.ReadFull(c.in, frame.Data[had:had+p.Left])
	frame.Data, p.Left = frame.Data[:had+n], p.Left-n
	return err
}
