// Package wire carries messages and open files between the server and the
// processes that it runs in namespaces. It imports little, so that a sandbox's
// init starts before the server's packages are set up.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"
)

const (
	// MaxFiles is the most that Linux passes at once. A message with more goes in several parts.
	MaxFiles = 253
	// maxParts is as many as the bytes of the shortest message, since each part needs one.
	maxParts = 5
	// maxMessage is well over the kernel's limit on arguments and environment.
	maxMessage = 64 << 20
)

// Conn is one end of a pair of blocking stream sockets.
type Conn int

// Send sends a message with open files.
func (c Conn) Send(message any, files ...int) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if len(body) > maxMessage {
		return unix.E2BIG
	}
	if len(files) > maxParts*MaxFiles {
		return fmt.Errorf("%d layers or mounts are more than the limit of %d", len(files), maxParts*MaxFiles)
	}
	data := append(binary.LittleEndian.AppendUint32(make([]byte, 0, 4+len(body)), uint32(len(body))), body...)
	for len(data) > 0 {
		part, count := data, min(len(files), MaxFiles)
		var rights []byte
		if count > 0 {
			rights = unix.UnixRights(files[:count]...)
		}
		if count < len(files) {
			part = data[:1]
		}
		n, err := unix.SendmsgN(int(c), part, rights, nil, unix.MSG_NOSIGNAL)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return err
		}
		data, files = data[n:], files[count:]
	}
	return nil
}

// Receive fills in a message, and returns the files that came with it. If this
// process has no room for them, it drops the whole message and fails with EMFILE.
func (c Conn) Receive(message any) ([]int, error) {
	var length [4]byte
	var got enclosures
	err := c.fill(length[:], &got)
	if err == nil {
		body := make([]byte, min(binary.LittleEndian.Uint32(length[:]), maxMessage))
		if err = c.fill(body, &got); err == nil && got.lost {
			err = unix.EMFILE
		} else if err == nil {
			err = json.Unmarshal(body, message)
		}
	}
	if err != nil {
		Close(got.files...)
		return nil, err
	}
	return got.files, nil
}

// enclosures are the files that have come with a message.
type enclosures struct {
	files []int
	lost  bool
}

func (c Conn) fill(data []byte, got *enclosures) error {
	var control [4*MaxFiles + 32]byte
	for len(data) > 0 {
		n, controlLength, flags, _, err := unix.Recvmsg(int(c), data, control[:], unix.MSG_CMSG_CLOEXEC)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return err
		}
		messages, _ := unix.ParseSocketControlMessage(control[:controlLength]) // the kernel wrote it
		for _, m := range messages {
			rights, _ := unix.ParseUnixRights(&m) // nothing else is sent
			got.files = append(got.files, rights...)
		}
		if got.lost = got.lost || flags&unix.MSG_CTRUNC != 0; n == 0 {
			return io.EOF
		}
		data = data[n:]
	}
	return nil
}

// Close closes descriptors.
func Close(files ...int) {
	for _, fd := range files {
		_ = unix.Close(fd) // none is a file that was written
	}
}

// Failure is an error that has crossed the wire.
type Failure struct {
	Message string     `json:"message"`
	Errno   unix.Errno `json:"errno,omitempty"`
}

// NewFailure returns nil for no error.
func NewFailure(err error) *Failure {
	if err == nil {
		return nil
	}
	errno, _ := errors.AsType[unix.Errno](err)
	return &Failure{Message: err.Error(), Errno: errno}
}

func (f *Failure) Error() string { return f.Message }

func (f *Failure) Unwrap() error {
	if f.Errno == 0 {
		return nil
	}
	return f.Errno
}
