package layer

import "golang.org/x/sys/unix"

// makeNode leaves out FIFOs and marks of deletion, which only an overlay's sandbox can use.
func makeNode(int, string, uint32) error { return nil }

func syncAll(int) error { return unix.Sync() }

func markWithDevice(int, string) bool { return false }

const errNoXattr = unix.ENOATTR

// macOS cannot tell whether a file has a writer, so no file counts as settled.

func stampsEveryWrite(int) bool { return false }
func fileClock() int64          { return 0 }
func hasNoWriter(int) bool      { return false }
