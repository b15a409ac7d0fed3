package layer

import (
	"crypto/rand"
	"errors"

	"golang.org/x/sys/unix"
)

func (j *Job) measure() (result Result, err error) {
	counted := map[uint64]bool{}
	for _, layer := range j.Source.Layers {
		view := View{Layers: []FD{layer}, Skip: j.Source.Skip, keepPlaceholders: true}
		err = errors.Join(err, view.walk(func(e *entry, _ *folder) error {
			if !counted[e.stat.Ino] {
				result.Bytes += e.cost()
			}
			if !e.isDir() && e.stat.Nlink > 1 {
				counted[e.stat.Ino] = true
			}
			return nil
		}))
	}
	return result, err
}

// empty removes all that is in a folder, however deep it nests.
func empty(dir int) error {
	for {
		top, err := openDir(dir, ".")
		if err != nil {
			return err
		}
		found, err := removeBelow(top, top, 0)
		if _ = unix.Close(top); err != nil || !found {
			return err
		}
	}
}

// removeBelow moves what nests too deep up into top, for the next round.
func removeBelow(top, dir, depth int) (found bool, err error) {
	const roundDepth = 128
	names, err := readNames(dir)
	for _, name := range names {
		if err = unix.Unlinkat(dir, name, 0); err == nil || errors.Is(err, unix.ENOENT) {
			continue
		}
		sub, err := openDir(dir, name)
		if errors.Is(err, unix.EACCES) && unix.Fchmodat(dir, name, 0o700, 0) == nil {
			sub, err = openDir(dir, name)
		}
		if err != nil {
			return true, err
		}
		_ = unix.Fchmod(sub, 0o700) // what follows reports a failure
		if depth == roundDepth {
			err = unix.Renameat(dir, name, top, rand.Text())
		} else if _, err = removeBelow(top, sub, depth+1); err == nil {
			err = unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
		}
		if _ = unix.Close(sub); err != nil {
			return true, err
		}
	}
	if len(names) > 0 {
		return true, nil
	}
	return false, err
}
