package local

// ForkMarked calls fork. macOS has no limit that could carry a mark.
func ForkMarked(_ uint64, fork func()) { fork() }

func readLimitMark(int) uint64 { return 0 }
