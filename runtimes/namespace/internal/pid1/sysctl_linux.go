package pid1

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// idRange is a line of a gid_map.
type idRange struct{ inside, outside, count uint32 }

// mappedGroups returns the groups that the sandbox has, ordered by their ids inside.
func mappedGroups() (groups []idRange, err error) {
	text, err := os.ReadFile("/proc/self/gid_map")
	for line := range strings.Lines(string(text)) {
		var r idRange
		if _, err := fmt.Sscan(line, &r.inside, &r.outside, &r.count); err != nil {
			return nil, err
		}
		groups = append(groups, r)
	}
	slices.SortFunc(groups, func(a, b idRange) int { return cmp.Compare(a.inside, b.inside) })
	return groups, err
}

// openNetwork lets every user listen on ports under 1024, and ping without a raw
// socket. proc is the sandbox's /proc, and the network namespace must be its own.
func openNetwork(proc int, groups []idRange) error {
	first, last := groups[0], groups[len(groups)-1]
	if first.outside > last.outside {
		first = last // Linux compares the host's ids. This leaves out root, which has raw sockets.
	}
	return errors.Join(
		setSysctl(proc, "net/ipv4/ip_unprivileged_port_start", "0"),
		setSysctl(proc, "net/ipv4/ping_group_range", fmt.Sprint(first.inside, last.inside+last.count-1)))
}

func setSysctl(proc int, name, value string) error {
	file, err := unix.Openat(proc, "sys/"+name, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(file, []byte(value))
		err = errors.Join(err, unix.Close(file))
	}
	if err != nil {
		return fmt.Errorf("setting %s: %w", strings.ReplaceAll(name, "/", "."), err)
	}
	return nil
}
