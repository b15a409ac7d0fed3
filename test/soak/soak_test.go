// Package soak_test runs mixed traffic against one server while it swaps and
// crashes plugins, kills kernels and drops connections. It checks every reply,
// and that the server ends with what it began with. "make soak" runs it for long.
package soak_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

var (
	duration = flag.Duration("soak.time", 2*time.Second, "how long the traffic lasts, after the warm-up")
	seed     = flag.Uint64("soak.seed", 1, "chooses the requests and faults; 0 takes one from the clock")
	clients  = flag.Int("soak.clients", 2, "how many clients run at once")
)

// world is the server, and what the clients know of it.
type world struct {
	*harness.Server
	t       *testing.T
	plugins *plugins
	ledger  *ledger
	tally   tally
}

// tally counts what has happened, for the report.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *tally) add(what string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	c.counts[what]++
}

func chooseSeed(t *testing.T) uint64 {
	chosen := *seed
	if chosen == 0 {
		chosen = uint64(time.Now().UnixNano())
	}
	t.Logf("seed %d; to make the same choices again: make soak SEED=%[1]d SOAK=%v CLIENTS=%d", chosen, *duration, *clients)
	return chosen
}

func TestSoak(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux's /proc")
	}
	harness.NeedPython(t, "")
	harness.Need(t, "node")
	chosen := chooseSeed(t)

	w := &world{t: t, plugins: newPlugins(t), ledger: &ledger{marks: map[string]fate{}}}
	w.Server = harness.Start(t, harness.Options{Config: w.plugins.config(), NoRace: true})
	users := make([]*client, *clients)
	for i := range users {
		users[i] = newClient(w, i, rand.New(rand.NewPCG(chosen, uint64(i))))
	}
	bystander := newClient(w, len(users), rand.New(rand.NewPCG(chosen, uint64(len(users)))))
	faults := rand.New(rand.NewPCG(chosen, 1<<32))

	// The warm-up does everything once, so that all that is made on first use is there.
	together(users, func(i int, c *client) {
		for j, a := range activities() {
			if j%len(users) == i {
				c.do(a)
			}
		}
	})
	before := w.rest()
	if t.Failed() {
		return
	}

	ctx, cancel := context.WithTimeout(t.Context(), *duration)
	defer cancel()
	var trouble sync.WaitGroup
	trouble.Go(func() { w.makeTrouble(ctx, faults, bystander) })
	together(users, func(_ int, c *client) {
		for c.forget(); ctx.Err() == nil && !t.Failed(); {
			c.do(c.choose(""))
		}
	})
	cancel()
	trouble.Wait()
	if t.Logf("done: %v", w.tally.counts); t.Failed() {
		return
	}
	w.expectAsBefore(before)
	w.ledger.audit(t, w.Workspace)
	w.checkLog()
}

func together(users []*client, work func(int, *client)) {
	var wg sync.WaitGroup
	for i, c := range users {
		wg.Go(func() { work(i, c) })
	}
	wg.Wait()
}
