package fleet

import (
	"context"
	"testing"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/image"
	"github.com/sandhost/sandhost/host/internal/snapshot"
)

func TestATeamThatIsSlowToMeasureDelaysNoOther(t *testing.T) {
	quotas := config.Team{MaxDisk: new(config.Size(1 << 30))}
	f := &Fleet{snapshots: &snapshot.Store{}, teams: map[string]*team{}}
	f.settings.Store(&settings{Config: &config.Config{Teams: map[string]config.Team{"slow": quotas, "quick": quotas}}})
	f.closing, f.beginClosing = context.WithCancelCause(t.Context())
	slow, quick := &member{}, &member{}
	for name, m := range map[string]*member{"slow": slow, "quick": quick} {
		m.disk.settled = true
		f.teams[name] = &team{name: name, images: &image.Store{}, members: map[*member]bool{m: true}}
	}
	slow.disk.measuring.Lock()
	f.watchers.Go(f.watchDisks)
	defer f.watchers.Wait()
	defer slow.disk.measuring.Unlock()
	defer f.beginClosing(errClosed)

	// A round leaves its mark in allowed. The first could pass by the luck of the order.
	for rounds, deadline := 0, time.Now().Add(time.Minute); rounds < 2; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the other team has had %d rounds", rounds)
		}
		f.mu.Lock()
		if quick.disk.allowed != 0 {
			rounds, quick.disk.allowed = rounds+1, 0
		}
		f.mu.Unlock()
	}
}
