package local

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// CheckListener is [runtimes.PortOwner]. Without cgo, only lsof can tell.
func (p *process) CheckListener(port uint16) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	output, err := exec.CommandContext(ctx, "/usr/sbin/lsof", "-t", "-n", "-P", fmt.Sprintf("-iTCP:%d", port), "-sTCP:LISTEN").Output()
	var exit *exec.ExitError // lsof exits with 1 when it finds nothing
	if err != nil && !errors.As(err, &exit) {
		return err
	}
	listeners := strings.Fields(string(output))
	if len(listeners) == 0 {
		return syscall.ECONNREFUSED
	}
	members := p.members()
	for _, listener := range listeners {
		if pid, err := strconv.Atoi(listener); err != nil || !slices.Contains(members, pid) {
			return fmt.Errorf("port %d is in use by another process: %w", port, syscall.EPERM)
		}
	}
	return nil
}
