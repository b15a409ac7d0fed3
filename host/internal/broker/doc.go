// Package broker runs plugins: it loads them, starts their handlers, and passes
// the operations that handlers call to a [Table]. It owns four lifetimes, each inside the one before:
//
//   - A [Set] is the plugins in force, from one reload to the next.
//   - A generation is one plugin's module with its settings and grants. Sets that agree on the plugin share it.
//   - An instance is one running copy of that module. Any instance can be replaced at any time.
//   - A [Task] is one run of a handler on an instance. A [Call] is one operation that it asks for.
//
// The rest of the host's side of the ABI is in the packages below, each of which imports only those after it:
//
//	ops       the operations, by family, and the checks of grants
//	stream    streamed replies and WebSockets
//	(broker)
//	process   processes, their input and terminals, and sockets to them
//	handle    the tree of all that a plugin holds in a sandbox, which outlasts the four lifetimes
//
// # Lock order
//
// A goroutine that holds a lock may take only a lock from a later line:
//
//  1. the fleet's lock of one sandbox, held while that sandbox starts or stops
//  2. instance.lanes, and only to wait for instance.mu
//  3. instance.mu, held while the guest runs, and so during every operation that is not pending
//  4. Broker.mu, generation.mu, Task.mu, lease.mu
//  5. handle.Scope.mu, handle.Registry.mu
//  6. process.Inbox.mu, process.stdin.mu, process.Process.screenMu; process.shown.mu, then timeline.Work.mu
//  7. bytelog.Log.mu, then share.Pool.mu, then notify.Signal.mu
//  8. the rest, under which none of these is taken: counters.mu, turn.Queue.mu, handle.FileWatch.mu,
//     process.Process.mu, process.Socket.mu, sandbox.Clock.mu, fleet.Fleet.mu, holdTable.mu, timeline.Timeline.mu and mask.Extra.mu
//
// No mutex is exported. An operation that has to wait, or to start or stop a sandbox,
// does so through [Later], with no lock held.
package broker
