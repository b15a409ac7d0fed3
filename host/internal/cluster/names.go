package cluster

import (
	"context"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

const (
	// maxName is more than any name, or any id with a plugin's text after it, needs to be found.
	maxName = 256
	// Two replicas that claim a name at once both step back, for up to claimPause times the try.
	claimTries = 8
	claimPause = 20 * time.Millisecond
)

// search asks whether a replica has an alias. With Claim, the asker is about to take it.
type search struct {
	fleet.Ref
	Claim bool `json:"claim,omitempty"`
}

type finding struct {
	Has      bool `json:"has"`
	Claiming bool `json:"claiming"`
}

func hashOf(ref fleet.Ref) uint64 {
	h := fnv.New64a()
	h.Write([]byte(ref.Team + string(ref.Kind) + " " + ref.Name))
	return h.Sum64()
}

// aliases returns the hashes of this replica's, and a version that is never 0.
func (c *Cluster) aliases() (version uint64, hashes []uint64) {
	c.mu.Lock()
	claimed := slices.Collect(maps.Keys(c.claims))
	c.mu.Unlock()
	for _, ref := range append(c.fleet.Aliases(), claimed...) {
		hash := hashOf(ref)
		// A plain sum of such hashes is the same for a1 and b2 as for a2 and b1.
		version, hashes = version+rand.NewPCG(hash, hash).Uint64(), append(hashes, hash)
	}
	return version | 1, hashes
}

func (c *Cluster) answerSearch(from int, q search) finding {
	// A claim ends after its name is in use, so in this order one of the two is seen.
	c.mu.Lock()
	claiming, asker := c.claims[q.Ref] > 0, c.peers[from]
	c.mu.Unlock()
	if q.Claim && asker != nil {
		asker.expect(q.Ref)
	}
	return finding{Has: c.fleet.Has(q.Ref), Claiming: claiming}
}

// locate returns the replica that has a sandbox or snapshot. It returns nil if
// that is this one, or none, which this one then says as a single server would.
func (c *Cluster) locate(ctx context.Context, ref fleet.Ref) (*peer, error) {
	_, owner := ref.Owner()
	switch {
	case owner == c.self || ref.Name == sandbox.DefaultID || c.fleet.Has(ref):
		return nil, nil
	case owner >= 0:
		return c.replica(owner)
	}
	ref.Name = ref.Name[:min(len(ref.Name), maxName)]
	// The one that had it is asked first, so that a slow replica holds up no other's sandboxes.
	var likely, rest []*peer
	for _, p := range c.others() {
		if had, _ := p.had(ref); had {
			likely = append(likely, p)
		} else {
			rest = append(rest, p)
		}
	}
	var doubt error
	for _, peers := range [][]*peer{likely, rest} {
		for _, r := range askAll[finding](ctx, c, peers, findPath, search{Ref: ref}) {
			switch had, known := r.peer.had(ref); {
			case r.answer.Has:
				return r.peer, nil
			case r.err != nil && had:
				doubt = r.peer.lost(ref, r.err)
			case r.err != nil && !known && doubt == nil:
				doubt = unavailable("the %s %.130q may be on replica %d, which cannot be reached: %v", ref.Kind, ref.Name, r.peer.number, r.err)
			}
		}
	}
	return nil, doubt
}

func (p *peer) lost(ref fleet.Ref, why error) error {
	if ref.Name == "" {
		return unavailable("replica %d cannot be reached: %v", p.number, why)
	}
	return unavailable("the %s %.130q is on replica %d, which cannot be reached: %v", ref.Kind, ref.Name, p.number, why)
}

// Claim implements [fleet.Peers]. A replica marks a name before it asks the
// others, so of two that claim it at once, at least one sees the other's mark.
func (c *Cluster) Claim(ref fleet.Ref) (release func(), err error) {
	mark := func(change int) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.claims[ref] += change; c.claims[ref] == 0 {
			delete(c.claims, ref)
		}
	}
	for try := 1; ; try++ {
		mark(1)
		holder, claiming := c.holder(ref)
		if holder == nil {
			return func() { mark(-1) }, nil
		}
		if mark(-1); !claiming || try == claimTries {
			return nil, abi.Errorf(abi.CodeConflict, "the name %q belongs to a %s on replica %d", ref.Name, ref.Kind, holder.number)
		}
		time.Sleep(rand.N(time.Duration(try) * claimPause))
	}
}

// holder returns a replica that has a name, or else one that is claiming it.
// One that cannot be asked is taken to have what it last had.
func (c *Cluster) holder(ref fleet.Ref) (p *peer, claiming bool) {
	for _, r := range askAll[finding](c.running, c, c.others(), findPath, search{Ref: ref, Claim: true}) {
		if had, _ := r.peer.had(ref); r.answer.Has || r.err != nil && had {
			return r.peer, false
		} else if r.answer.Claiming {
			p, claiming = r.peer, true
		}
	}
	return p, claiming
}
