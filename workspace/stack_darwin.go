package workspace

import "golang.org/x/sys/unix"

func exchange(dir int, name string, otherDir int, other string) error {
	return unix.RenameatxNp(dir, name, otherDir, other, unix.RENAME_SWAP)
}
