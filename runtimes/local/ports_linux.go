package local

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// SocketLister is a [Site] whose processes this program may have no right to look into.
type SocketLister interface {
	// SocketsOf returns the inodes of the sockets that a process has open.
	SocketsOf(pid int) []uint64
}

// CheckListener is [runtimes.PortOwner].
func (p *process) CheckListener(port uint16) error {
	sockets := listeningSockets(p.leader.PID, port)
	if len(sockets) == 0 {
		return syscall.ECONNREFUSED
	}
	for _, pid := range p.members() {
		if lister, ok := p.site.(SocketLister); ok {
			for _, inode := range lister.SocketsOf(pid) {
				delete(sockets, fmt.Sprintf("socket:[%d]", inode))
			}
			continue
		}
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is well formed
		for _, descriptor := range descriptors {
			if target, err := os.Readlink(descriptor); err == nil {
				delete(sockets, target)
			}
		}
	}
	if len(sockets) > 0 {
		return fmt.Errorf("port %d is in use by another process: %w", port, syscall.EPERM)
	}
	return nil
}

// listeningSockets returns the sockets that listen on a port in a process's
// network, named as the links in /proc/PID/fd name them.
func listeningSockets(pid int, port uint16) map[string]bool {
	const (
		addressColumn, stateColumn, inodeColumn = 1, 3, 9
		listening                               = "0A"
	)
	sockets, suffix := map[string]bool{}, fmt.Sprintf(":%04X", port)
	for _, table := range []string{"tcp", "tcp6"} {
		data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table)) // the process has ended, or IPv6 is off
		for line := range strings.Lines(string(data)) {
			row := strings.Fields(line)
			if len(row) > inodeColumn && row[stateColumn] == listening && strings.HasSuffix(row[addressColumn], suffix) {
				sockets["socket:["+row[inodeColumn]+"]"] = true
			}
		}
	}
	return sockets
}
