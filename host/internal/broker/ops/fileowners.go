package ops

import (
	"cmp"
	"io"
	"io/fs"
	"os"
	"strconv"

	"github.com/moby/sys/user"

	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/workspace"
)

// maxUserFile bounds what is read of a sandbox's /etc/passwd and /etc/group.
const maxUserFile = 4 << 20

// ownerNames has the names of the ids that a sandbox's files have.
type ownerNames struct{ users, groups map[int]string }

func readOwners(sb *sandbox.Sandbox) ownerNames {
	names := ownerNames{map[int]string{}, map[int]string{}}
	// A sandbox without an image has its files under the host's id for its one user.
	if sb.Machine.View().LookUp == nil {
		if info, err := sb.FS.Stat(sb.Home); err == nil {
			own := workspace.AttributesOf(info)
			names.users[own.UID], names.groups[own.GID] = sb.User, sb.User
		}
	}
	// Where a file is missing or malformed, its ids stay numbers.
	for _, u := range parseUserFile(sb.FS, "/etc/passwd", user.ParsePasswd) {
		names.users[u.Uid] = cmp.Or(names.users[u.Uid], u.Name)
	}
	for _, g := range parseUserFile(sb.FS, "/etc/group", user.ParseGroup) {
		names.groups[g.Gid] = cmp.Or(names.groups[g.Gid], g.Name)
	}
	return names
}

func parseUserFile[Entry any](fsys workspace.FS, name string, parse func(io.Reader) ([]Entry, error)) []Entry {
	f, _, err := workspace.OpenRegular(fsys, name, os.O_RDONLY, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	entries, _ := parse(io.LimitReader(f, maxUserFile))
	return entries
}

func (n ownerNames) of(info fs.FileInfo) (owner, group string) {
	ids := workspace.AttributesOf(info)
	return cmp.Or(n.users[ids.UID], strconv.Itoa(ids.UID)), cmp.Or(n.groups[ids.GID], strconv.Itoa(ids.GID))
}
