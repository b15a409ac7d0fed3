package ops

import (
	"fmt"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/process"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
)

// Restore gives a sandbox on a restored machine what [broker.Broker.Save] wrote to dir, which is only read.
// No request may have reached the sandbox. What a plugin held that is no longer in force is left for
// [runtimes.Restored.CloseRest].
//
// CopyRunsAs is nil if the sandbox goes on from its own pause. For a fork or a rollback it is the
// sandbox's own principal: saved handlers then have those rights, and not their first callers'.
//
// Each error is [runtimes.ErrCannotRestore]. The caller must then end the sandbox, and can start it from its files.
func Restore(b *broker.Broker, sb *sandbox.Sandbox, dir string, copyRunsAs *principal.Principal) error {
	machine, ok := sb.Machine.(runtimes.Restored)
	if !ok {
		return fmt.Errorf("%w: its machine was not restored", runtimes.ErrCannotRestore)
	}
	set := b.Current()
	defer set.Release()
	plugins, kinds := set.Plugins(), handle.Restorers{}
	process.AddRestorers(kinds, machine, b.Input.For(sb.ID))
	handle.AddRestorer(kinds, (*handle.FileWatch).Kind(nil), func(r *handle.Restoring, _ *handle.Node, saved handle.SavedWatch) (handle.Resource, error) {
		return restoreWatch(plugins[r.Scope.Plugin], r.Scope, saved), nil
	})
	return b.Restore(sb, dir, handle.RestoreOptions{
		Kinds: kinds, CopyRunsAs: copyRunsAs, Prepare: prepareCondition,
		Wanted: func(plugin string) bool { return plugins[plugin].Manifest != nil },
	})
}
