package workspace

import "io/fs"

// macOS does not tell who has a file open, so every file counts as having a writer that appends.

func setLease(File, int) bool               { return false }
func currentPath(File) string               { return "" }
func hasWriterPast(fs.FileInfo, int64) bool { return false }
