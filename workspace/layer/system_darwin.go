package layer

import "golang.org/x/sys/unix"

// makeNode leaves out FIFOs and marks of deletion, which only an overlay's sandbox can use.
func makeNode(int, string, uint32) error { return nil }

func syncAll(int) error { return unix.Sync() }

func markWithDevice(int, string) bool { return false }
