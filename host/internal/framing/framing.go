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

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"

	"github.com/sandhost/sandhost/abi"
)

const (
	// MaxMessage bounds the bytes that are kept of one message.
	MaxMessage = 32 << 20
	// MaxFrames bounds the frames of one message.
	MaxFrames = 1024
)

// Frame is one part of a message. Data is nil where Size went past [MaxMessage].
type Frame struct {
	Size int
	Data []byte
}

// Dropped reports whether the frame's bytes were discarded.
func (f Frame) Dropped() bool { return len(f.Data) < f.Size }

// Conn is a connection that carries messages. One goroutine may send while another receives.
type Conn struct {
	conn     net.Conn
	in       *bufio.Reader
	protocol abi.Protocol
	zmq      *zmq4.Conn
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
	c := &Conn{conn: conn, protocol: protocol, in: bufio.NewReaderSize(conn, 16<<10)}
	var err error
	switch protocol {
	case abi.ProtocolZMQDealer:
		c.zmq, err = zmq4.Open(conn, null.Security(), zmq4.Dealer, zmq4.SocketIdentity(identity), false, nil)
	case abi.ProtocolZMQSub:
		if c.zmq, err = zmq4.Open(conn, null.Security(), zmq4.Sub, zmq4.SocketIdentity(identity), false, nil); err == nil {
			err = c.Send([][]byte{{1}}) // subscribe to the empty prefix
		}
	}
	return c, err
}

// Send sends one message.
func (c *Conn) Send(frames [][]byte) error {
	// The library would make two writes a frame, and the peer would wake for each.
	var message []byte
	for i, frame := range frames {
		if c.zmq != nil {
			message = appendZMQHead(message, len(frame), i < len(frames)-1)
		}
		message = append(message, frame...)
	}
	_, err := c.conn.Write(message)
	return err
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

// Receive waits for one message.
func (c *Conn) Receive() ([]Frame, error) {
	switch {
	case c.zmq != nil:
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
	var line Frame
	for {
		piece, err := c.in.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
		piece = bytes.TrimSuffix(piece, []byte{'\n'})
		if line.Size += len(piece); line.Size <= MaxMessage {
			line.Data = append(line.Data, piece...)
		} else {
			line.Data = nil
		}
		if err == nil {
			return []Frame{line}, nil
		}
	}
}

// receiveZMQ reads ZMTP 3 frames itself, since the library allocates whatever
// size the peer announces.
func (c *Conn) receiveZMQ() ([]Frame, error) {
	var frames []Frame
	for room := MaxMessage; len(frames) < MaxFrames; {
		var head [9]byte
		if _, err := io.ReadFull(c.in, head[:2]); err != nil {
			return nil, err
		}
		size := uint64(head[1])
		if head[0]&flagLong != 0 {
			if _, err := io.ReadFull(c.in, head[2:]); err != nil {
				return nil, err
			}
			size = min(binary.BigEndian.Uint64(head[1:]), 1<<53)
		}
		frame := Frame{Size: int(size)}
		var err error
		if frame.Size > room || head[0]&flagCommand != 0 {
			_, err = c.in.Discard(frame.Size)
		} else {
			frame.Data, room = make([]byte, size), room-frame.Size
			_, err = io.ReadFull(c.in, frame.Data)
		}
		if err != nil {
			return nil, err
		}
		if head[0]&flagCommand != 0 {
			continue
		}
		if frames = append(frames, frame); head[0]&flagMore == 0 {
			return frames, nil
		}
	}
	return nil, fmt.Errorf("a message has more than %d frames", MaxFrames)
}
