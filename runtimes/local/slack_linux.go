package local

import (
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// relaxedSlack is how late the kernel may fire this program's timers.
const relaxedSlack = 300 * time.Microsecond

// ownSlack is what this program had before [RelaxTimers], or 0.
var ownSlack int

// RelaxTimers lets the kernel fire this program's timers a little late. While
// any goroutine runs, Go's monitor thread wakes as often as it is let, which
// is a tenth of its cost for a short request. Children keep the usual precision.
//
// It affects the whole program, so only a main function should call it, first.
func RelaxTimers() {
	slack, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
	if err != nil || slack == 0 || slack >= int(relaxedSlack) {
		return
	}
	// This fails in a program that has C code, as with the race detector.
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(relaxedSlack), 0); errno == 0 {
		ownSlack = slack
	}
}

// Unrelaxed calls fork on a thread that passes none of [RelaxTimers] on.
func Unrelaxed(fork func()) {
	if ownSlack != 0 {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(ownSlack), 0, 0, 0)       // it has worked before
		defer unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(relaxedSlack), 0, 0, 0) //nolint:errcheck // likewise
	}
	fork()
}
