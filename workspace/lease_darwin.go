package workspace

import (
	"errors"
	"io/fs"
)

// macOS does not tell who has a file open, so every file counts as having a writer that appends.

func fcntlLease(int, int) error             { return errors.ErrUnsupported }
func currentPath(File) string               { return "" }
func hasWriter(fs.FileInfo) bool            { return true }
func hasWriterFrom(fs.FileInfo, int64) bool { return false }
