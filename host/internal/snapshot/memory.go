package snapshot

import (
	"errors"
	"io/fs"
	"os"
)

// A snapshot's memory is a folder that the store keeps and never reads. It holds secrets and is
// of no use to what is built on the snapshot, so it goes as soon as no sandbox can start from it.
const (
	memoryDir = "memory"
	// droppedMemoryDir is its name while it is removed, so that nobody takes a part for the whole.
	droppedMemoryDir = "memory.dropped"
)

// MemoryFolder returns the folder that [Source.Memory] has become. It can vanish, though the snapshot is in use.
func (s *Store) MemoryFolder(id string) string { return s.path(id, memoryDir) }

// DropMemory removes the memory of an unlisted snapshot that is in use, if it has any.
func (s *Store) DropMemory(id string) {
	dropped := s.path(id, droppedMemoryDir)
	err := os.Rename(s.MemoryFolder(id), dropped)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = os.RemoveAll(dropped)
	}
	if err != nil {
		s.opts.Log.Warn("a snapshot's memory could not be removed", "snapshot", id, "error", err)
	}
}
