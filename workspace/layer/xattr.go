package layer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"strings"

	"golang.org/x/sys/unix"
)

// xattrs is the extended attributes of a file or folder that a copy keeps: the
// user's own, ACLs and capabilities. The rest are the overlay's marks, or need the host's root.
type xattrs map[string]string

const accessACL, defaultACL = "system.posix_acl_access", "system.posix_acl_default"

const capabilityAttribute = "security.capability"

func isACL(name string) bool { return name == accessACL || name == defaultACL }

func keepsXattr(name string) bool {
	return isACL(name) || name == capabilityAttribute || strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "user.overlay.")
}

// readSized asks get for a size and then for the bytes, which may have grown meanwhile.
func readSized(get func([]byte) (int, error)) (string, error) {
	const largest = 64 << 10 // Linux's limit on a value, and on a list of names
	size, err := get(nil)
	if err != nil || size == 0 {
		return "", err
	}
	buf := make([]byte, size)
	if size, err = get(buf); errors.Is(err, unix.ERANGE) {
		buf = make([]byte, largest)
		size, err = get(buf)
	}
	return string(buf[:max(size, 0)]), err
}

func readXattrs(fd int) (xattrs, error) {
	names, err := readSized(func(buf []byte) (int, error) { return unix.Flistxattr(fd, buf) })
	if err != nil && !errors.Is(err, unix.ENOTSUP) {
		return nil, fmt.Errorf("listing extended attributes: %w", err)
	}
	found := xattrs{}
	for name := range strings.SplitSeq(names, "\x00") {
		if !keepsXattr(name) {
			continue
		}
		value, err := readSized(func(buf []byte) (int, error) { return unix.Fgetxattr(fd, name, buf) })
		if err == nil {
			found[name] = value
		} else if !errors.Is(err, errNoXattr) && !errors.Is(err, unix.EOVERFLOW) { // or the capabilities are another namespace's
			return nil, fmt.Errorf("reading the extended attribute %.200q: %w", name, err)
		}
	}
	return found, nil
}

// write needs a file that its owner may write to. ACLs come last, as they can remove that permission.
func (x xattrs) write(fd int) error {
	for _, acls := range []bool{false, true} {
		for name, value := range x {
			if isACL(name) != acls {
				continue
			}
			if err := unix.Fsetxattr(fd, name, []byte(value), 0); err != nil && !isDispensable(name, err) {
				return fmt.Errorf("setting the extended attribute %.200q: %w", name, err)
			}
		}
	}
	return nil
}

// isDispensable reports whether a file is kept though an attribute could not be set: an ACL
// that names a user whom the sandbox lacks, or capabilities that the job cannot give.
func isDispensable(name string, err error) bool {
	refused := errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOTSUP)
	return isACL(name) && refused || name == capabilityAttribute && (refused || errors.Is(err, unix.EPERM))
}

// forOneUser returns the attributes without capabilities.
func (x xattrs) forOneUser() xattrs {
	kept := maps.Clone(x)
	delete(kept, capabilityAttribute)
	return kept
}

// archivedUser is the user of a sandbox that has only one, in the ACLs of an archive.
var archivedUser = owner{1000, 1000}

// renumberACLs returns the attributes with one user and group in place of another in
// their ACLs. An ACL that names anyone else becomes empty, which stands for none.
func (x xattrs) renumberACLs(from, to owner) xattrs {
	// After its version, an ACL has entries of a tag, permissions and an id.
	const header, entrySize, namedUser, namedGroup = 4, 8, 0x02, 0x08
	changed := maps.Clone(x)
	for name, value := range x {
		if !isACL(name) {
			continue
		}
		acl := []byte(value)
		for at := header; at+entrySize <= len(acl); at += entrySize {
			switch tag, id := binary.LittleEndian.Uint16(acl[at:]), binary.LittleEndian.Uint32(acl[at+4:]); {
			case tag == namedUser && id == from.uid:
				binary.LittleEndian.PutUint32(acl[at+4:], to.uid)
			case tag == namedGroup && id == from.gid:
				binary.LittleEndian.PutUint32(acl[at+4:], to.gid)
			case tag == namedUser, tag == namedGroup:
				acl = nil
			}
		}
		changed[name] = string(acl)
	}
	return changed
}

// namesOthers reports whether an ACL names a user or group other than these.
func (x xattrs) namesOthers(own owner) bool { return !maps.Equal(x, x.renumberACLs(own, own)) }

func (x xattrs) size() (bytes int64) {
	for name, value := range x {
		bytes += int64(len(name) + len(value))
	}
	return bytes
}

// CopyXattrs gives an open file or folder the user attributes and ACLs of another.
func CopyXattrs(to, from int) error {
	found, err := readXattrs(from)
	if err != nil {
		return err
	}
	delete(found, capabilityAttribute)
	return found.write(to)
}

// xattrRecord begins the PAX record of an attribute, whose name is escaped as GNU tar does it.
const xattrRecord = "SCHILY.xattr."

var (
	escapeXattr   = strings.NewReplacer("%", "%25", "=", "%3D")
	unescapeXattr = strings.NewReplacer("%25", "%", "%3D", "=")
)

func (x xattrs) records() map[string]string {
	records := map[string]string{}
	for name, value := range x {
		records[xattrRecord+escapeXattr.Replace(name)] = value
	}
	return records
}

func xattrsOf(records map[string]string) xattrs {
	found := xattrs{}
	for key, value := range records {
		if name, ok := strings.CutPrefix(key, xattrRecord); ok && keepsXattr(name) {
			found[unescapeXattr.Replace(name)] = value
		}
	}
	return found
}
