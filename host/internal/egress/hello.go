package egress

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"

	"golang.org/x/net/http/httpguts"
)

// A hello is what a TLS ClientHello asks for.
type hello struct {
	name      string
	protocols []string
}

// readHello reads a ClientHello, in however many records it comes, and answers nothing.
func readHello(from io.Reader) (h hello, err error) {
	read := errors.New("the hello has been read")
	err = tls.Server(silentConn{reader: from}, &tls.Config{GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
		h = hello{info.ServerName, info.SupportedProtos}
		return nil, read
	}}).Handshake()
	if errors.Is(err, read) {
		return h, nil
	}
	return h, err
}

// helloSize returns the size of the records that hold a hello, which [readHello] has read from data.
func helloSize(data []byte) (size int) {
	var message []byte
	for len(message) < 4 || len(message) < 4+(int(message[1])<<16|int(message[2])<<8|int(message[3])) {
		end := size + 5 + int(binary.BigEndian.Uint16(data[size+3:]))
		if data[size] == handshakeRecord {
			message = append(message, data[size+5:end]...)
		}
		size = end
	}
	return size
}

// silentConn is as much of a connection as a handshake needs to read a hello.
type silentConn struct {
	net.Conn
	reader io.Reader
}

func (c silentConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
func (silentConn) Write(p []byte) (int, error)  { return len(p), nil }

// match says whether bytes begin a kind of message. A partial match has too few bytes to tell.
type match int

const (
	noMatch match = iota
	partialMatch
	fullMatch
)

// matchPrefix compares data with a pattern in which -1 is any byte.
func matchPrefix(data []byte, pattern ...int) match {
	for i, want := range pattern {
		if i == len(data) {
			return partialMatch
		} else if want >= 0 && int(data[i]) != want {
			return noMatch
		}
	}
	return fullMatch
}

// The start of a TLS record has its type, its version and its length. That of a handshake message has its type and its length.
const (
	cipherRecord, alertRecord, handshakeRecord, dataRecord = 20, 21, 22, 23
	clientHello, warning                                   = 1, 1
)

// matchHello looks for a record that begins a ClientHello. Once a stream is encrypted
// its records start with random bytes, so more of the hello must match there.
func matchHello(data []byte, encrypted bool) match {
	if encrypted {
		return matchPrefix(data, handshakeRecord, 3, -1, -1, -1, clientHello, 0, -1, -1, 3, 3)
	}
	// Some servers take any version in a hello's record. Without the version, more must match too.
	return max(matchPrefix(data, handshakeRecord, 3, -1, -1, -1, clientHello), matchPrefix(data, handshakeRecord, -1, -1, -1, -1, clientHello, 0, -1, -1, 3))
}

// matchFirstRecord looks for a TLS record at the start of a connection: a hello, or one that a server may skip before
// a hello. The first byte alone does not tell, as other protocols, such as MongoDB's, begin with a length.
func matchFirstRecord(data []byte) match {
	if data[0] < cipherRecord || data[0] > dataRecord {
		return noMatch
	} else if len(data) >= 3 && data[1] == 3 && data[2] >= 1 && data[2] <= 4 {
		return fullMatch
	}
	return max(
		matchPrefix(data, handshakeRecord, -1, -1, -1, -1, clientHello), matchPrefix(data, alertRecord, -1, -1, 0, 2, warning),
		matchPrefix(data, cipherRecord, -1, -1, 0, 1, 1), matchPrefix(data, dataRecord, 3, -1, 0, 0),
	)
}

// changeCipherSpec is the record that a client may send before it repeats its hello.
var changeCipherSpec = []byte{cipherRecord, 3, 3, 0, 1, 1}

// matchRequest looks for the first line of an HTTP/1 request, as loosely as a server might.
func matchRequest(data []byte) match {
	line, _, whole := bytes.Cut(bytes.TrimLeft(data, "\r\n"), []byte("\n"))
	words := bytes.Fields(line)
	notMethod := func(c rune) bool { return !httpguts.IsTokenRune(c) }
	switch {
	case len(words) > 0 && bytes.ContainsFunc(words[0], notMethod):
		return noMatch
	case !whole:
		return partialMatch
	case len(words) >= 3 && bytes.HasPrefix(bytes.ToUpper(words[len(words)-1]), []byte("HTTP/1")):
		return fullMatch
	}
	return noMatch
}
