package client

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestRunShowsOutputAsItComes(t *testing.T) {
	t.Parallel()
	harness.Need(t, "perl")
	u := newUser(t, startServer(t, perlAddOn))
	p := u.run("a.pl", `$| = 1; print "first\n"; select(undef, undef, undef, 0.02) until -e "gate"; print "second\n";`).start()
	p.stdout.await(t, "first")
	harness.WriteFile(t, u.remote("gate"), "")
	p.exits(0).prints("first\nsecond\n", "")
}
