package filecall

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

func TestHeldFilesAreListedOnceAndTheRestAddedUp(t *testing.T) {
	dir := t.TempDir()
	for fd := range 3000 {
		if err := os.WriteFile(filepath.Join(dir, strconv.Itoa(fd)), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// The first 2,000 descriptors are of one file, and each later one has its own.
	var seen uint64
	list, err := listHeld(dir, func(string) (Held, bool) {
		seen++
		return Held{Kind: Memfd, Inode: max(seen, 2000), Bytes: 10}, true
	}, 2)
	want := []Held{{Kind: Memfd, Inode: 2000, Bytes: 10}, {Kind: Memfd, Inode: 2001, Bytes: 10}, {Kind: Memfd, Bytes: 9990, Rest: true}}
	if err != nil || !slices.Equal(list, want) {
		t.Errorf("the list is %+v: %v", list, err)
	}
}
