package layer

import "golang.org/x/sys/unix"

func makeNode(dir int, name string, mode uint32) error { return unix.Mknodat(dir, name, mode, 0) }

func syncAll(dir int) error { return unix.Syncfs(dir) }

func markWithDevice(dir int, name string) bool { return makeNode(dir, name, unix.S_IFCHR) == nil }
