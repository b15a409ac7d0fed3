package pid1

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// reaper reaps every process that ends, and reports it. One that the server has
// started stays until the server has seen it, for it has no id outside afterwards.
type reaper struct {
	born chan struct{}

	mu     sync.Mutex
	unseen []int // in the order of their births; the first may have been seen since
}

// adopt runs a fork, which returns the new process's id.
func (r *reaper) adopt(fork func() (int, error)) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pid, err := fork()
	if err != nil {
		return 0, err
	}
	r.unseen = append(r.unseen, pid)
	r.wake()
	return pid, nil
}

func (r *reaper) wake() {
	select {
	case r.born <- struct{}{}:
	default:
	}
}

// runToEnd runs a fork, and waits for the new process. Nothing else is reaped meanwhile.
func (r *reaper) runToEnd(fork func() (int, error)) (status unix.WaitStatus, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.wake() // for the orphans that it leaves
	pid, err := fork()
	for again := err == nil; again; again = errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(pid, &status, 0, nil)
	}
	return status, err
}

// run never returns. The server ignores the processes that it does not know.
func (r *reaper) run() {
	for {
		pid, err := nextEnded()
		if errors.Is(err, unix.ECHILD) {
			<-r.born
		}
		if err != nil {
			continue
		}
		r.awaitSeen(pid)
		var status unix.WaitStatus
		if reaped, _ := unix.Wait4(pid, &status, unix.WNOHANG|unix.WALL, nil); reaped == pid && (status.Exited() || status.Signaled()) {
			record := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(pid)), uint32(status))
			_, _ = unix.Write(exitsFD, record) // the server has gone, and this process with it
		}
	}
}

func (r *reaper) awaitSeen(pid int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for slices.Contains(r.unseen, pid) {
		var count [8]byte
		r.mu.Unlock()
		_, _ = unix.Read(seenFD, count[:]) // if it is interrupted, it has counted none
		r.mu.Lock()
		r.unseen = r.unseen[binary.NativeEndian.Uint64(count[:]):]
	}
}

// nextEnded waits for a child to end, and leaves it unreaped.
func nextEnded() (pid int, err error) {
	var info struct {
		_   [4]int32 // the signal, errno, code and padding
		pid int32
		_   [unsafe.Sizeof(unix.Siginfo{}) - 20]byte
	}
	err = unix.Waitid(unix.P_ALL, 0, (*unix.Siginfo)(unsafe.Pointer(&info)), unix.WEXITED|unix.WNOWAIT|unix.WALL, nil)
	return int(info.pid), err
}
