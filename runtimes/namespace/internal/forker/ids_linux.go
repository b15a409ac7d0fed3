package forker

import (
	"cmp"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// IDMap says which ids outside a user namespace the ids inside it stand for.
type IDMap []syscall.SysProcIDMap

// Span maps count ids in a row.
func Span(inside, outside, count int) IDMap {
	return IDMap{{ContainerID: inside, HostID: outside, Size: count}}
}

// Outside returns what an id of the namespace stands for, if it is mapped.
func (m IDMap) Outside(inside int) (id int, ok bool) {
	for _, span := range m {
		if offset := inside - span.ContainerID; offset >= 0 && offset < span.Size {
			return span.HostID + offset, true
		}
	}
	return 0, false
}

// Inside is the inverse of [IDMap.Outside].
func (m IDMap) Inside(outside int) (id int, ok bool) {
	for _, span := range m {
		if offset := outside - span.HostID; offset >= 0 && offset < span.Size {
			return span.ContainerID + offset, true
		}
	}
	return 0, false
}

// Then returns the map that goes through m and then through next, without the ids that next lacks.
func (m IDMap) Then(next IDMap) (both IDMap) {
	for _, a := range m {
		for _, b := range next {
			first, end := max(a.HostID, b.ContainerID), min(a.HostID+a.Size, b.ContainerID+b.Size)
			if first < end {
				both = append(both, Span(a.ContainerID+first-a.HostID, b.HostID+first-b.ContainerID, end-first)...)
			}
		}
	}
	return both
}

// Inverse returns the map that leads the other way.
func (m IDMap) Inverse() (inverse IDMap) {
	for _, span := range m {
		inverse = append(inverse, Span(span.HostID, span.ContainerID, span.Size)...)
	}
	return inverse
}

// Identity is the users and groups of a user namespace. A process starts as the first of each.
type Identity struct{ UIDs, GIDs IDMap }

// Single returns the identity of a namespace with one user and one group.
func Single(inside, uid, gid int) Identity {
	return Identity{Span(inside, uid, 1), Span(inside, gid, 1)}
}

// Then is [IDMap.Then] for both maps.
func (i Identity) Then(next Identity) Identity {
	return Identity{i.UIDs.Then(next.UIDs), i.GIDs.Then(next.GIDs)}
}

// Inverse is [IDMap.Inverse] for both maps.
func (i Identity) Inverse() Identity { return Identity{i.UIDs.Inverse(), i.GIDs.Inverse()} }

// grant has the system's set-id programs write the maps of a process's user namespace.
func (i Identity) grant(pid int) error {
	if err := i.UIDs.grant("newuidmap", pid); err != nil {
		return err
	}
	return i.GIDs.grant("newgidmap", pid)
}

func (m IDMap) grant(program string, pid int) error {
	args := []string{strconv.Itoa(pid)}
	for _, span := range m {
		args = append(args, strconv.Itoa(span.ContainerID), strconv.Itoa(span.HostID), strconv.Itoa(span.Size))
	}
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s failed: %s", program, cmp.Or(strings.TrimSpace(string(output)), err.Error()))
	}
	return nil
}
