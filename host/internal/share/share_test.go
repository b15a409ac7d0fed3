package share

import (
	"testing"
	"testing/synctest"
	"time"
)

func fill(a Account) (taken int64) {
	for a.Take(1) {
		taken++
	}
	return taken
}

func TestEachOwnerLeavesRoomForTheNext(t *testing.T) {
	for pool, parts := range map[*Pool][3]int64{New(64): {48, 12, 3}, Each(32): {32, 24, 6}} {
		for i, owner := range []string{"a", "b", "c"} {
			if got := fill(pool.For(owner)); got != parts[i] {
				t.Errorf("%s took %d, want %d", owner, got, parts[i])
			}
		}
		for i, owner := range []string{"a", "b", "c"} {
			pool.For(owner).Give(parts[i])
		}
		if pool.Used() != 0 || len(pool.held) != 0 {
			t.Errorf("%d is still held, by %v", pool.Used(), pool.held)
		}
	}
}

func TestBusyOwnersTendToEqualParts(t *testing.T) {
	pool := New(7000)
	a, b := pool.For("a"), pool.For("b")
	fill(a)
	for range 7000 {
		a.Give(1)
		fill(b)
		fill(a)
	}
	if difference := pool.held["a"] - pool.held["b"]; max(difference, -difference) > 10 {
		t.Errorf("the parts are %v", pool.held)
	}
}

func TestAwaitEndsWithRoomOrWithPatience(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := New(4).For("a")
		fill(a)
		if a.Await(t.Context(), 1, time.Second) {
			t.Error("there was room in a full account")
		}
		time.AfterFunc(time.Second, func() { a.Give(1) })
		if !a.Await(t.Context(), 1, time.Minute) {
			t.Error("the room that was given back was not seen")
		}
	})
}
