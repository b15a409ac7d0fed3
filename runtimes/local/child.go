package local

import (
	"errors"
	"sync"
	"syscall"
)

// The system has one list of this program's children, so the record of which
// of them a launcher will reap is global too. See [AdoptOrphans].
var (
	starting sync.RWMutex // held shared from a fork until its id is in leaders
	leaders  sync.Map
)

// child is the leader of a tree.
type child struct {
	pid   int
	pidfd int
}

func startChild(program string, argv []string, group Group, attr *syscall.ProcAttr) (*child, error) {
	c := &child{pidfd: -1}
	prepareChild(c, group, attr.Sys)
	starting.RLock()
	defer starting.RUnlock()
	var err error
	ForkMarked(group.Mark, func() {
		c.pid, err = syscall.ForkExec(program, argv, attr)
	})
	if err != nil {
		return nil, err
	}
	leaders.Store(c.pid, c)
	return c, nil
}

func (c *child) wait() syscall.WaitStatus {
	awaitExit(c)
	var status syscall.WaitStatus
	for {
		if _, err := syscall.Wait4(c.pid, &status, 0, nil); !errors.Is(err, syscall.EINTR) {
			leaders.CompareAndDelete(c.pid, c)
			return status
		}
	}
}
