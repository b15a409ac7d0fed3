package local

import "testing"

func TestAGroupThatIsReleasedAfterItsPoolHasClosedIsNotKept(t *testing.T) {
	pool := cgroupsIn(t.TempDir())
	taken, _, err := pool.take()
	if err != nil {
		t.Fatal(err)
	}
	group := taken.(*groupTree)
	group.drained = true
	pool.close()
	if group.release(); len(pool.spare) != 0 || group.fd != -1 {
		t.Errorf("%d groups are kept, and the descriptor is %d", len(pool.spare), group.fd)
	}
}
