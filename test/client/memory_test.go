package client

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestRollbackAndFilesOnly(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Options{Token: token, Isolation: harness.GVisor})
	scenario(t, server, "with and without memory", func(_ *testing.T, u *user) {
		// Only saved memory has /dev/shm.
		write := func(word string) {
			u.command("exec", "--sandbox", "origin", "-c", "echo "+word+" | tee file /dev/shm/note").exits(0)
		}
		has := func(sandbox, want string) {
			u.t.Helper()
			u.command("exec", "--sandbox", sandbox, "-c", "echo $(cat file /dev/shm/note 2>/dev/null)").exits(0).prints(want+"\n", "")
		}
		u.says("sandbox create --name origin")
		write("first")
		u.says("snapshot create origin --name whole")
		u.says("snapshot create origin --name files --files-only")
		u.says("sandbox fork origin --name copy --files-only")
		has("copy", "first")
		for _, c := range []struct{ arguments, want string }{{"whole", "first first"}, {"whole --files-only", "first"}, {"files", "first"}} {
			write("second")
			u.says("sandbox rollback origin " + c.arguments)
			has("origin", c.want)
		}
		write("third")
		u.command("sandbox", "rollback", "origin", "missing").fails("no snapshot")
		has("origin", "third third")
	})
}
