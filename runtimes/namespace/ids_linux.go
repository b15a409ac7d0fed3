package namespace

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	osuser "os/user"
	"slices"
	"strconv"
	"sync"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/forker"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// The users and groups of a sandbox with an image are ids 0 to 65535.
//
// On disk they are the same for all sandboxes of a server. Id 0 is stored as the
// sandboxes' user, so no file is ever set-id to the host's root. The rest are stored in a
// fixed range: the first block from sandbox.first_id for root, and the subordinate ids for a plain user.
//
// A root server runs each sandbox in a later block of its own, and shows it the stored
// ids through idmapped mounts. A plain user cannot make those, and runs them all with the stored ids.
const (
	blockSize = 1 << 16
	// runningBlocks follow the stored one, and bound the sandboxes with an image that run at once.
	runningBlocks = runtimes.IDCount/blockSize - 1
	// claimsFile has a lock for each block that a server on this machine uses, on the bytes whose offsets are its ids.
	claimsFile = "/run/sandhost-ids.lock"
)

// idSpace is the ids that a server has for its sandboxes.
type idSpace struct {
	// stored maps a sandbox's ids to those on disk.
	stored forker.Identity
	// singleIDReason says why there is no id but 0, and how to get more. It is "" if there are all.
	singleIDReason string
	// forker starts processes that have these ids, and forkerIDs maps them to the ids that it has.
	forker    *forker.Forker
	forkerIDs forker.Identity
	// first is the start of the blocks of a root server, or 0.
	first int
	// serverOwnsNamespace says that a root server lacks capabilities, as in a container. It then has those over
	// a sandbox only as the creator of its namespace, and the limit on processes holds for each user.
	serverOwnsNamespace bool
	// granted lists the ids that /etc/subuid and /etc/subgid give to others.
	granted []user.SubID

	mu     sync.Mutex
	used   map[int]bool // the slots that this server has claimed
	free   []int        // those of them in which nothing runs
	claims *os.File     // nil until the first claim, and where claimsFile cannot be opened
}

// findIDs works out which ids the server has. It may run newuidmap, so it waits for the first use.
func (h *Host) findIDs(first int) *idSpace {
	one := forker.Single(0, h.uid, h.gid)
	ids := &idSpace{stored: one, forker: &h.forker, forkerIDs: one, used: map[int]bool{}}
	ids.serverOwnsNamespace = h.root && !hasCapabilities(1<<unix.CAP_NET_ADMIN|1<<unix.CAP_NET_RAW|1<<unix.CAP_KILL)
	if first = cmp.Or(first, runtimes.DefaultFirstID); h.root && hasIDs(first, runtimes.IDCount) {
		rest := forker.Span(1, first+1, blockSize-1)
		ids.stored = forker.Identity{UIDs: slices.Concat(one.UIDs, rest), GIDs: slices.Concat(one.GIDs, rest)}
		ids.first, ids.forkerIDs = first, ids.stored
		for _, file := range []string{"/etc/subuid", "/etc/subgid"} {
			entries, _ := user.ParseSubIDFile(file) // without the file, nothing is granted
			ids.granted = append(ids.granted, entries...)
		}
		return ids
	}
	all, err := subordinateIDs(one)
	if err == nil && h.root {
		ids.stored, ids.forkerIDs = all, all
	} else if err == nil {
		mapped := &forker.Forker{IDs: &all}
		if err = mapped.Launch(); err == nil {
			ids.stored, ids.forker, ids.forkerIDs = all, mapped, all.Then(all.Inverse())
		} else if hasNoNewPrivileges() {
			err = errors.New("the server runs with no-new-privileges, under which newuidmap cannot work; start it without that setting")
		} else {
			err = fmt.Errorf("%w; it and newgidmap are in the package uidmap or shadow-utils", err)
		}
	}
	if err != nil {
		ids.singleIDReason = err.Error()
	}
	return ids
}

// subordinateIDs adds, to the map of id 0, the ids that the system grants to the server's user.
func subordinateIDs(one forker.Identity) (all forker.Identity, err error) {
	number := strconv.Itoa(os.Geteuid())
	name := number
	if account, err := osuser.LookupId(number); err == nil {
		name = account.Username
	}
	extend := func(m forker.IDMap, file string) (forker.IDMap, bool) {
		entries, _ := user.ParseSubIDFile(file) // without the file, nothing is granted
		next := 1
		for _, e := range entries {
			start, count := int(e.SubID), min(int(e.Count), blockSize-next)
			overlaps := len(forker.Span(0, start, count).Then(m.Inverse())) > 0
			if (e.Name == name || e.Name == number) && start > 0 && count > 0 && !overlaps && hasIDs(start, count) {
				m, next = slices.Concat(m, forker.Span(next, start, count)), next+count
			}
		}
		return m, next == blockSize
	}
	var users, groups bool
	all.UIDs, users = extend(one.UIDs, "/etc/subuid")
	all.GIDs, groups = extend(one.GIDs, "/etc/subgid")
	switch {
	case users && groups:
		return all, nil
	case !hasIDs(0, 2*blockSize):
		return all, fmt.Errorf("the server is in a user namespace with few ids; give its container more, and grant %d of them to %s in /etc/subuid and /etc/subgid", blockSize, name)
	}
	return all, fmt.Errorf("/etc/subuid and /etc/subgid do not grant the user %s %d ids; add an unused range to both, as with: sudo usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 %[1]s", name, blockSize)
}

// hasIDs reports whether the server's own user namespace has a range of users and groups.
func hasIDs(first, count int) bool {
	for _, file := range []string{"/proc/self/uid_map", "/proc/self/gid_map"} {
		spans, _ := user.ParseIDMapFile(file) // without it there are no namespaces
		if !slices.ContainsFunc(spans, func(s user.IDMap) bool { return s.ID <= int64(first) && int64(first+count) <= s.ID+s.Count }) {
			return false
		}
	}
	return true
}

func hasCapabilities(wanted uint32) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&wanted == wanted
}

// hasNoNewPrivileges reports whether set-id programs have no effect for the server and all that it starts.
func hasNoNewPrivileges() bool {
	set, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) // cannot fail
	return set == 1
}

// grantee returns a user of the host who has been granted ids in one of a root server's blocks, or "".
func (ids *idSpace) grantee(block int) string {
	start := int64(ids.first + block*blockSize)
	for _, e := range ids.granted {
		if e.Name != "root" && e.Name != "0" && e.SubID < start+blockSize && start < e.SubID+e.Count {
			return e.Name
		}
	}
	return ""
}

// idLease is the ids of one running sandbox with an image.
type idLease struct {
	space *idSpace
	slot  int
	// host maps the sandbox's ids to those that its processes have on the host.
	host forker.Identity
	// separate says that those are not the stored ids.
	separate bool
}

// leaseIDs returns the ids for a sandbox with an image. The caller releases them once nothing runs with them.
func (h *Host) leaseIDs() (*idLease, error) {
	ids := h.ids()
	if name := ids.grantee(0); name != "" {
		return nil, fmt.Errorf("the ids from %d, in which sandboxes' files are stored, are granted to %s in /etc/subuid or /etc/subgid; change that entry or sandbox.first_id", ids.first, name)
	}
	slot, err := ids.takeSlot()
	if err != nil {
		return nil, err
	}
	lease := &idLease{space: ids, slot: slot, host: ids.stored}
	if ids.first != 0 && h.noIDMapReason() == nil {
		block := forker.Span(0, ids.first+slot*blockSize, blockSize)
		lease.host, lease.separate = forker.Identity{UIDs: block, GIDs: block}, true
	}
	return lease, nil
}

// takeSlot returns a number from 1 that no other running sandbox has. Under root it is that of a block.
func (ids *idSpace) takeSlot() (int, error) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if last := len(ids.free) - 1; last >= 0 {
		slot := ids.free[last]
		ids.free = ids.free[:last]
		return slot, nil
	}
	// Servers in separate containers do not share claimsFile. A random choice keeps them mostly apart.
	var random [2]byte
	_, _ = rand.Read(random[:]) // cannot fail
	for i := range runningBlocks {
		if slot := 1 + (int(binary.NativeEndian.Uint16(random[:]))+i)%runningBlocks; !ids.used[slot] && ids.claimLocked(slot) {
			ids.used[slot] = true
			return slot, nil
		}
	}
	return 0, fmt.Errorf("all %d ranges of ids for sandboxes with an image are in use; stop a sandbox", runningBlocks)
}

// claimLocked reserves a block against other servers, until this one ends. ids.mu must be held.
func (ids *idSpace) claimLocked(block int) bool {
	switch {
	case ids.first == 0:
		return true
	case ids.grantee(block) != "":
		return false
	case ids.claims == nil:
		ids.claims, _ = os.OpenFile(claimsFile, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600) // /run may be read-only
	}
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(ids.first + block*blockSize), Len: blockSize}
	return ids.claims == nil || unix.FcntlFlock(ids.claims.Fd(), unix.F_OFD_SETLK, &lock) == nil
}

func (l *idLease) release() {
	l.space.mu.Lock()
	defer l.space.mu.Unlock()
	l.space.free = append(l.space.free, l.slot)
}

// rootUID returns the user of the host that the sandbox's root is.
func (l *idLease) rootUID() int { return l.host.UIDs[0].HostID }

// fromStored maps the owners on disk to the ids that the sandbox has on the host.
func (l *idLease) fromStored() forker.Identity { return l.space.stored.Inverse().Then(l.host) }

// apply has a command start in the lease's ids.
func (l *idLease) apply(c *forker.Command) {
	c.Who = l.space.forkerIDs
	if l.separate {
		c.Who = l.host
		c.Owner = l.rootUID()
	} else {
		// Linux counts all of a namespace's processes against the user who owns it. Sandboxes that share the
		// stored ids each need another owner, so each takes the id that is numbered as its slot.
		c.Owner, _ = c.Who.UIDs.Outside(l.slot) // with one id there is no owner, and none is needed
	}
	if l.space.serverOwnsNamespace {
		c.Owner = 0
	}
}

// checkIDMappedMounts says why a root server's sandboxes cannot each have a block of their own, or returns nil.
func (h *Host) checkIDMappedMounts(dir string) error {
	if err := checkKernel(5, 19); err != nil { // for an overlay of such mounts
		return err
	} else if !mayMount() {
		return errors.New("the server lacks CAP_SYS_ADMIN")
	}
	mapping, err := h.mapping(h.ids().stored)
	if err != nil {
		return err
	}
	fd, err := treeSpec{Path: cmp.Or(dir, os.TempDir()), alone: true}.open(mapping)
	if err != nil {
		return fmt.Errorf("the data directory's filesystem has no idmapped mounts (%w)", err)
	}
	wire.Close(fd)
	return nil
}

func (ids *idSpace) close() {
	ids.forker.Close()
	if ids.claims != nil {
		_ = ids.claims.Close() // nothing was written
	}
}
