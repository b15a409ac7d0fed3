package abi

import "encoding/binary"

// Attach gives a WebSocket's binary messages to the host, which carries a
// process's stdin and output in them. Only text messages start tasks, and a
// [StreamSend] follows all that the process had written by then.
type Attach struct {
	Proc Handle `json:"proc"`
	// Stdout and Stderr are the offsets from which output is sent.
	Stdout int64 `json:"stdout,omitempty"`
	Stderr int64 `json:"stderr,omitempty"`
}

// A binary message of an [Attach] is a channel byte, an offset as eight
// big-endian bytes, and data. One side sends a channel's data, and the other
// answers with the offset that it has reached.
const (
	ChannelStdin  = 0
	ChannelStdout = 1
	ChannelStderr = 2
	// ChannelEOF asks for, and reports, the end of stdin. The host's data, if
	// any, says why input was refused.
	ChannelEOF = 3
	// ChannelFault is the host's last message, whose data says what the client did wrong.
	ChannelFault = 4

	// HeadSize is the length of a message without data.
	HeadSize = 9
	// StdinWindow is how much the host holds for a process that is not
	// reading. Beyond it the client's other messages wait too.
	StdinWindow = 1 << 20
)

// AppendHead appends the start of a binary message of an [Attach].
func AppendHead(to []byte, channel byte, offset int64) []byte {
	return binary.BigEndian.AppendUint64(append(to, channel), uint64(offset))
}

// CutHead takes a binary message of an [Attach] apart.
func CutHead(message []byte) (channel byte, offset int64, data []byte, ok bool) {
	if len(message) < HeadSize {
		return 0, 0, nil, false
	}
	offset = int64(binary.BigEndian.Uint64(message[1:]))
	return message[0], offset, message[HeadSize:], offset >= 0
}
