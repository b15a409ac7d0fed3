package handle

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/savefile"
	"github.com/sandhost/sandhost/host/internal/bytelog"
)

// The types named saved…, here and beside each kind of resource, are a stored format: a later
// server must read them, and the types of other packages that they hold.
// Add fields freely. For any other change, raise [savefile.Version].

// savedTree is all that plugins hold in a sandbox.
type savedTree struct {
	// Masks has the strings that filters' verdicts have asked to hide.
	Masks []string `json:",omitempty"`
	// Clock is the reading of the sandbox's clock.
	Clock  time.Time
	Scopes []savedScope
	Logs   []savedLog
}

type savedScope struct {
	Plugin string
	// Nodes starts with the root, and has each node after its owner.
	Nodes []savedNode
	// Inherited has the kept keys that a copy gets. The sandbox itself has all in its journal.
	Inherited []savedEntry `json:",omitempty"`
}

type savedNode struct {
	Handle, Owner abi.Handle
	// Kind is a [Kind.Prefix].
	Kind  string
	Order uint64
	Work  bool         `json:",omitempty"`
	Store []savedEntry `json:",omitempty"`
	// State is what [Resource.SaveLocked] returned.
	State json.RawMessage `json:",omitempty"`
}

type savedEntry struct {
	Key     string
	Value   []byte
	Version int64
}

type savedLog struct {
	bytelog.State
	Content savefile.Blob
}

// LogRef stands for a log in a saved state. The zero value stands for none.
type LogRef int

// Saver gathers the logs that saved resources refer to.
type Saver struct {
	logs []*bytelog.Log
	refs map[*bytelog.Log]LogRef
	size int // of the states so far
}

// Log has a log saved, once however many refer to it. The log may be nil.
func (sv *Saver) Log(log *bytelog.Log) LogRef {
	if log != nil && sv.refs[log] == 0 {
		sv.logs = append(sv.logs, log.Retain())
		sv.refs[log] = LogRef(len(sv.logs))
	}
	return sv.refs[log]
}

// SavedOutput is an [Output] in a saved state.
type SavedOutput struct {
	Handle abi.Handle
	Log    LogRef
}

// Output is [Saver.Log] for a log with its handle.
func (sv *Saver) Output(o Output) SavedOutput { return SavedOutput{o.Handle, sv.Log(o.Log)} }

// Save writes the sandbox's trees, for [Registry.Restore]. The sandbox's machine must be held.
func (c *Cut) Save(w *savefile.Writer) error {
	sv := &Saver{refs: map[*bytelog.Log]LogRef{}}
	defer func() { releaseAll(sv.logs) }()
	tree := savedTree{Clock: c.sandbox.Clock.Now(), Masks: c.sandbox.Masks.Strings()}
	for _, s := range c.registry.InSandbox(c.sandbox) {
		saved, err := c.saveScope(s, sv)
		if err != nil {
			return err
		}
		tree.Scopes = append(tree.Scopes, saved)
	}
	for _, log := range sv.logs {
		state, err := log.Save(w)
		if err != nil {
			return err
		}
		tree.Logs = append(tree.Logs, savedLog{state, w.Last(state.End - state.Start)})
	}
	return w.Commit(tree)
}

func (c *Cut) saveScope(s *Scope, sv *Saver) (saved savedScope, err error) {
	hasKept := c.registry.HasKept(s.Plugin, s.Sandbox.ID)
	s.mu.Lock()
	defer s.mu.Unlock()
	if saved.Plugin = s.Plugin; s.root.closed { // its plugin has just been unloaded
		return saved, nil
	}
	if hasKept {
		if err := s.loadKeptLocked(); err != nil {
			return saved, err
		}
	}
	for key, e := range s.root.store {
		if e.inherit {
			saved.Inherited = append(saved.Inherited, savedEntry{Key: key, Value: e.value, Version: e.version})
		}
	}
	saved.Nodes, err = c.saveNodeLocked(nil, s.root, sv)
	return saved, err
}

// saveNodeLocked appends n and all below it to nodes. The scope's lock must be held.
func (c *Cut) saveNodeLocked(nodes []savedNode, n *Node, sv *Saver) (_ []savedNode, err error) {
	saved := savedNode{Handle: n.Handle, Kind: n.Resource.Kind().Prefix, Order: n.order, Work: n.work}
	if n.parent != nil {
		saved.Owner = n.parent.Handle
	}
	// A process or socket that was made after the cut began is still changing, so it is left out.
	if _, holdable := n.Resource.(Holdable); !holdable || c.held[n] {
		if state := n.Resource.SaveLocked(sv); state != nil {
			if saved.State, err = json.Marshal(state); err != nil {
				return nil, err
			} else if sv.size += len(saved.State); sv.size > savefile.MaxRecord {
				return nil, savefile.ErrTooLarge
			}
		}
	}
	for key, e := range n.store {
		if !e.kept {
			saved.Store = append(saved.Store, savedEntry{Key: key, Value: e.value, Version: e.version})
		}
	}
	nodes = append(nodes, saved)
	for _, child := range oldestFirst(slices.Collect(maps.Keys(n.children))) {
		if nodes, err = c.saveNodeLocked(nodes, child, sv); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

func releaseAll(logs []*bytelog.Log) {
	for _, log := range logs {
		log.Release()
	}
}
