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
//  1. instance.lanes, and only to wait for instance.mu
//  2. instance.mu, held while the guest runs, and so during every operation that is not pending
//  3. Broker.mu, generation.mu, Task.mu, lease.mu
//  4. handle.Scope.mu, handle.Registry.mu
//  5. process.Inbox.mu, process.Process.screenMu
//  6. the other mutexes of these packages, which guard one value each: counters.mu, workers.mu, turn.Queue.mu,
//     handle.FileWatch.mu, process.Process.mu, process.Socket.mu and process.stdin.mu
//
// The mutexes of logs, signals, shares and the fleet's table come after line 5. So the fleet must not
// call the broker while it holds its table's mutex. No mutex is exported, and an operation that has to
// wait does so through [Later], with no lock held.
package broker
