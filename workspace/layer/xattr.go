package layer

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// xattrs is the extended attributes of a file or folder that a copy keeps: the
// user's own and ACLs. The rest are the overlay's marks, or need privileges.
type xattrs map[string]string

const accessACL, defaultACL = "system.posix_acl_access", "system.posix_acl_default"

func isACL(name string) bool { return name == accessACL || name == defaultACL }

func keepsXattr(name string) bool {
	return isACL(name) || strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "user.overlay.")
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
		} else if !errors.Is(err, errNoXattr) {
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
			// A sandbox has one user, so an ACL that names another means nothing in it, and cannot be set.
			err := unix.Fsetxattr(fd, name, []byte(value), 0)
			if err != nil && (!acls || !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOTSUP)) {
				return fmt.Errorf("setting the extended attribute %.200q: %w", name, err)
			}
		}
	}
	return nil
}

// CopyXattrs gives an open file or folder the user attributes and ACLs of another.
func CopyXattrs(to, from int) error {
	found, err := readXattrs(from)
	if err != nil {
		return err
	}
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
