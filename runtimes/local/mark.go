package local

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// treeVariable holds a tree's mark where there is no cgroup. See also [ForkMarked].
const treeVariable = "SANDHOST_TREE"

// A mark is a launcher's prefix, followed by serialBits that count its trees.
const serialBits = 28

// marks is what a process says about its tree: in its environment, and in its limits. 0 is nothing.
type marks struct{ variable, limit uint64 }

func readVariableMark(pid int) uint64 {
	mark, _ := strconv.ParseUint(strings.TrimPrefix(readVariable(pid, treeVariable), treeVariable+"="), 10, 64) // anything else is no mark
	return mark
}

// markPrefix returns a prefix that follows from owner, or a random one for "".
func markPrefix(owner string) uint64 {
	if owner == "" {
		owner = rand.Text()
	}
	sum := sha256.Sum256([]byte(owner))
	// Every mark lies far above a real limit, and below what reads as "unlimited".
	return (1<<62 | binary.BigEndian.Uint64(sum[:])>>2) >> serialBits
}

func (l *Launcher) nextMark() uint64 {
	return l.prefix<<serialBits | l.serial.Add(1)%(1<<serialBits)
}

// killMarked kills every process that carries the launcher's prefix.
func (l *Launcher) killMarked() {
	const patience = 5 * time.Second
	for found, began := true, time.Now(); found && time.Since(began) < patience; {
		found = false
		entries, marks := l.table.since(time.Now())
		for _, e := range entries {
			if m := marks[e]; !e.zombie && e.pid != os.Getpid() && (m.variable>>serialBits == l.prefix || m.limit>>serialBits == l.prefix) {
				found = syscall.Kill(e.pid, syscall.SIGKILL) == nil || found
			}
		}
	}
}
