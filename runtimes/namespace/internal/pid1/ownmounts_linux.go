package pid1

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// mountSet is a set of mount ids that several threads use. Its zero value is empty.
type mountSet struct {
	mu  sync.Mutex
	ids map[uint64]bool
}

func (m *mountSet) has(id uint64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ids[id]
}

// set adds or removes an id.
func (m *mountSet) set(id uint64, member bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ids == nil {
		m.ids = map[uint64]bool{}
	}
	m.ids[id] = member
}

// systemDevices returns the devices of the filesystems that the init has made for an image. Their
// mount ids would not do, since pinning a folder above one mounts it again under a new id.
func systemDevices() (devices [][2]uint32) {
	for _, name := range []string{"/dev", "/dev/pts", "/dev/shm", scratch} {
		var info unix.Statx_t
		if unix.Statx(unix.AT_FDCWD, name, 0, 0, &info) == nil { // an image may have something else there
			devices = append(devices, [2]uint32{info.Dev_major, info.Dev_minor})
		}
	}
	return devices
}

// isOwn reports whether a file is the sandbox's own, and not the host's.
func (s *callServer) isOwn(info *unix.Statx_t) bool {
	return s.ownMounts.has(info.Mnt_id) || slices.Contains(s.ownDevices, [2]uint32{info.Dev_major, info.Dev_minor})
}
