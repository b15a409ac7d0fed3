package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"sync"
	"time"

	"github.com/sandhost/sandhost/host/internal/fleet"
)

// helloEvery is how often a replica calls on each of the others.
const helloEvery = time.Second

// status is what a replica says of itself.
type status struct {
	Boot int64 `json:"boot"`
	// Taken orders the statuses of one run, which arrive both as calls and as answers.
	Taken    time.Duration `json:"taken"`
	Room     int           `json:"room"`
	Draining bool          `json:"draining"`
}

func (s status) takesMore() bool { return s.Room > 0 && !s.Draining }

// hello is both a call and its answer.
type hello struct {
	status
	// Version is that of the answering replica's aliases, as the speaker knows them.
	Version uint64 `json:"version"`
	// Aliases is left out of an answer if the caller has that version.
	Aliases []uint64 `json:"aliases,omitempty"`
	// Demands is only in an answer.
	Demands map[string]fleet.Demand `json:"demands,omitempty"`
}

// peer is another replica.
type peer struct {
	number  int
	address string
	url     *url.URL
	// member ends when the replica is no longer one, and running with the server.
	member, running context.Context
	remove          context.CancelFunc
	// tried is closed after the first call on it, and poke brings on the next.
	tried, poke chan struct{}

	mu     sync.Mutex
	status status
	heard  time.Time
	// problem is why the last call failed.
	problem error
	// alive ends when the replica is taken for lost, and so does all that waits for it.
	alive context.Context
	lose  context.CancelCauseFunc
	// aliases has the hash of each of its names. It is nil until it has said.
	aliases map[uint64]bool
	version uint64
	// demands is what each team had there when it last said.
	demands map[string]fleet.Demand
}

func newPeer(running context.Context, number int, address string, target *url.URL) *peer {
	p := &peer{demands: map[string]fleet.Demand{}, number: number, address: address, url: target, running: running, tried: make(chan struct{}), poke: make(chan struct{}, 1), heard: time.Now()}
	p.member, p.remove = context.WithCancel(running)
	p.alive, p.lose = context.WithCancelCause(running)
	return p
}

func (p *peer) wake() {
	select {
	case p.poke <- struct{}{}:
	default:
	}
}

// state returns what the replica last said, and why it has not answered since.
func (p *peer) state() (status, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.status, p.problem
}

// bind returns a context that also ends if the replica is lost, or the reason why it is already.
func (p *peer) bind(ctx context.Context) (_ context.Context, release func(), _ error) {
	p.mu.Lock()
	alive := p.alive
	p.mu.Unlock()
	if alive.Err() != nil {
		return nil, nil, context.Cause(alive)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(alive, func() { cancel(context.Cause(alive)) })
	return ctx, func() { stop(); cancel(nil) }, nil
}

// hear takes in a status, and reports whether the replica is back. A call shows
// only that it reaches us, so it counts as a sign of life only from a new run.
func (p *peer) hear(s status, answer bool) (back bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	restarted := s.Boot != p.status.Boot
	if restarted || s.Taken > p.status.Taken {
		p.status = s
	}
	if !answer && !restarted {
		return false
	}
	back, p.heard, p.problem = p.problem != nil, time.Now(), nil
	if p.alive.Err() != nil {
		p.alive, p.lose = context.WithCancelCause(p.running)
	}
	return back
}

// fail notes a call that began at some time and failed. It reports whether that
// is news, and whether the replica is lost.
func (p *peer) fail(began time.Time, err error, lostAfter time.Duration) (first, lost bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.heard.After(began) { // it has started meanwhile
		return false, false
	}
	first, lost = p.problem == nil, time.Since(p.heard) >= lostAfter
	if p.problem = err; lost {
		p.lose(err)
	}
	return first, lost
}

// watch calls on a replica for as long as it is one.
func (c *Cluster) watch(p *peer) {
	tried := sync.OnceFunc(func() { close(p.tried) })
	defer tried()
	for {
		c.mu.Lock()
		lostAfter := time.Duration(c.settings.LostAfter)
		c.mu.Unlock()
		if lost := c.greet(p, lostAfter); lost {
			c.mu.Lock()
			if p.number >= c.settings.Size() {
				c.dropLocked(p)
			}
			c.mu.Unlock()
		}
		tried()
		select {
		case <-p.member.Done():
			return
		case <-p.poke:
		case <-time.After(min(helloEvery, lostAfter/4)):
		}
	}
}

func (c *Cluster) greet(p *peer, lostAfter time.Duration) (lost bool) {
	began := time.Now()
	ctx, cancel := context.WithTimeoutCause(p.member, lostAfter, fmt.Errorf("it has not answered for %v", lostAfter))
	defer cancel()
	call := hello{status: c.status()}
	p.mu.Lock()
	call.Version = p.version
	p.mu.Unlock()
	var answer hello
	if err := c.send(ctx, p, helloPath, call, &answer); errors.Is(context.Cause(ctx), context.Canceled) {
		return false
	} else if err != nil {
		first, lost := p.fail(began, err, lostAfter)
		if first {
			c.log.Warn("a replica cannot be reached", "replica", p.number, "address", p.address, "error", err)
		}
		return lost
	}
	p.mu.Lock()
	clear(p.demands)
	maps.Copy(p.demands, answer.Demands)
	p.mu.Unlock()
	if answer.Version != call.Version {
		p.learn(answer.Version, answer.Aliases)
	}
	if p.hear(answer.status, true) {
		c.log.Info("a replica answers", "replica", p.number)
	}
	return false
}

// answerHello also makes a replica of the caller, so a new one need not wait for
// the others to read the new count.
func (c *Cluster) answerHello(from int, call hello) hello {
	c.mu.Lock()
	p := c.joinLocked(from)
	c.mu.Unlock()
	if p != nil && p.hear(call.status, false) {
		c.log.Info("a replica answers", "replica", p.number)
		p.wake()
	}
	answer := hello{status: c.status(), Demands: c.fleet.Demands("")}
	if answer.Version, answer.Aliases = c.aliases(); answer.Version == call.Version {
		answer.Aliases = nil
	}
	return answer
}

func (p *peer) learn(version uint64, hashes []uint64) {
	aliases := make(map[uint64]bool, len(hashes))
	for _, hash := range hashes {
		aliases[hash] = true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.version, p.aliases = version, aliases
}

// expect notes a name that the replica is about to take, in case it is lost before it can say so.
func (p *peer) expect(ref fleet.Ref) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.version = 0; p.aliases != nil {
		p.aliases[hashOf(ref)] = true
	}
}

// had reports whether the replica had an alias when it last said, and whether it has ever said.
func (p *peer) had(ref fleet.Ref) (had, known bool) {
	bare, _ := ref.Owner()
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.aliases[hashOf(ref)] || p.aliases[hashOf(bare)], p.aliases != nil
}
