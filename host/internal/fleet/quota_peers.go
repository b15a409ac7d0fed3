package fleet

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/sandhost/sandhost/host/config"
)

// In a cluster, a new sandbox must fit in its team's quotas with those of all replicas. A replica says what it
// wants before it asks the others, so of two that ask at once, at least one sees what the other wants.

const (
	// Two replicas that want a team's last room both step back, for up to roomPause times the try.
	roomTries = 12
	roomPause = 20 * time.Millisecond
)

// Demand is what a team has on a replica, and what that replica is asking the others about.
type Demand struct {
	Used   Use `json:"used"`
	Wanted Use `json:"wanted,omitzero"`
}

// Demands returns one team's demand on this server, or with "" each team's.
func (f *Fleet) Demands(team string) map[string]Demand {
	f.mu.Lock()
	defer f.mu.Unlock()
	demands := map[string]Demand{}
	for name, t := range f.teams {
		if name != "" && (team == "" || name == team) {
			demands[name] = Demand{f.promisedUseLocked(t), t.wanted}
		}
	}
	return demands
}

// promisedUseLocked returns what a team will have once the sandboxes that are being created run. f.mu must be held.
func (f *Fleet) promisedUseLocked(t *team) Use {
	use := t.useLocked()
	for id, memory := range t.promised {
		if m := f.sandboxes[id]; m == nil {
			use = use.Plus(Use{1, 1, memory})
		} else if !m.counted {
			use = use.Plus(Use{0, 1, memory})
		}
	}
	return use
}

// claimRoom refuses a new sandbox for which its team has no room across the replicas.
// Otherwise they all count it from now. The caller releases it once it runs, or has failed.
func (f *Fleet) claimRoom(ctx context.Context, r *record) (release func(), err error) {
	cfg := f.settings.Load()
	quotas := cfg.Teams[r.Team]
	if f.peers == nil || !r.isNamed() || quotas.MaxSandboxes == nil && quotas.MaxRunning == nil && quotas.MaxMemory == nil {
		return func() {}, nil
	}
	template, err := cfg.template(r)
	if err != nil {
		return nil, err
	}
	t := f.team(r.Team)
	t.askingPeers.Lock()
	defer t.askingPeers.Unlock()
	for try := 1; ; try++ {
		contested, err := f.askForRoom(ctx, t, quotas, r.ID, int64(*template.Limits.Memory))
		if err == nil {
			return func() {
				f.mu.Lock()
				defer f.mu.Unlock()
				delete(t.promised, r.ID)
			}, nil
		} else if !contested || try == roomTries {
			return nil, err
		}
		time.Sleep(rand.N(time.Duration(try) * roomPause))
	}
}

// askForRoom is one try of [Fleet.claimRoom]. Contested says that only what another replica wants is in the way.
func (f *Fleet) askForRoom(ctx context.Context, t *team, quotas config.Team, id string, memory int64) (contested bool, _ error) {
	f.mu.Lock()
	t.wanted = Use{1, 1, memory}
	f.mu.Unlock()
	elsewhere := f.peers.Demands(ctx, t.name)[t.name]

	f.mu.Lock()
	defer f.mu.Unlock()
	t.wanted = Use{}
	check := func(u Use) error { return cmp.Or(u.checkCount(t.name, quotas), u.checkRun(t.name, quotas, memory)) }
	used := f.promisedUseLocked(t).Plus(elsewhere.Used)
	// A client that hangs up cuts the questions short, and the answers are then out of date.
	if err := cmp.Or(context.Cause(ctx), check(used)); err != nil {
		return false, err
	} else if err := check(used.Plus(elsewhere.Wanted)); err != nil {
		return true, err
	}
	t.promised[id] = memory
	return false, nil
}
