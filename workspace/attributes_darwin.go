package workspace

import "syscall"

func statTimes(stat *syscall.Stat_t) (accessed, changed *syscall.Timespec) {
	return &stat.Atimespec, &stat.Ctimespec
}
