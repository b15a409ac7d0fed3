package handle

import (
	"bytes"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// Every node has a store: a map of keys that is freed when the node closes.

const (
	maxKey = 1 << 10
	// entryOverhead is charged for each key, so that empty ones count too.
	entryOverhead = 128
)

type entry struct {
	value   []byte
	version int64
	// See [abi.PutArgs].
	kept, inherit bool
}

func (e *entry) cost(key string) int64 {
	if e == nil {
		return 0
	}
	return int64(len(key) + len(e.value) + entryOverhead)
}

// spendLocked counts bytes against the plugin's store limit. The scope's lock must be held.
func (h *Holder) spendLocked(bytes int64) error {
	s := h.Scope
	if bytes > 0 && s.storeBytes+bytes > int64(h.storeLimit) {
		return abi.Errorf(abi.CodeLimit, "the store of plugin %q is full at %v; raise plugins.%s.limits.store", s.Plugin, h.storeLimit, s.Plugin)
	}
	s.storeBytes += bytes
	return nil
}

// putLocked sets a key. The scope's lock must be held.
func (n *Node) putLocked(key string, e *entry) {
	if n.store == nil {
		n.store = map[string]*entry{}
	}
	n.store[key] = e
}

// storeOwnerLocked looks up the owner of a store, and loads the keys that the sandbox
// has on disk if the owner is the sandbox. s.mu must be held.
func (s *Scope) storeOwnerLocked(h abi.Handle) (*Node, error) {
	owner, err := s.ownerOrRootLocked(h)
	if owner == s.root {
		err = s.loadKeptLocked()
	}
	return owner, err
}

// GetKey is [abi.StoreGet]. The caller must not change the value.
func (h *Holder) GetKey(args abi.KeyArgs) (abi.Entry, []byte, error) {
	s := h.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	owner, err := s.storeOwnerLocked(args.Owner)
	if err != nil {
		return abi.Entry{}, nil, err
	}
	e := owner.store[args.Key]
	if e == nil {
		return abi.Entry{}, nil, abi.Errorf(abi.CodeNotFound, "the store has no key %.256q", args.Key)
	}
	return abi.Entry{Key: args.Key, Version: e.version}, e.value, nil
}

// PutKey is [abi.StorePut].
func (h *Holder) PutKey(args abi.PutArgs, value []byte) (abi.Entry, error) {
	if len(args.Key) > maxKey {
		return abi.Entry{}, abi.Errorf(abi.CodeInvalid, "a key may have at most %d bytes", maxKey)
	}
	s := h.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	owner, err := s.storeOwnerLocked(args.Owner)
	if err != nil {
		return abi.Entry{}, err
	}
	old, version := owner.store[args.Key], int64(0)
	if old != nil {
		version = old.version
	}
	if args.IfVersion != nil && *args.IfVersion != version {
		return abi.Entry{}, abi.Errorf(abi.CodeConflict, "key %q is at version %d, not %d", args.Key, version, *args.IfVersion)
	}
	if args.Keep && owner != s.root {
		return abi.Entry{}, abi.Errorf(abi.CodeInvalid, "only the sandbox's own keys can be kept")
	} else if args.Inherit && !args.Keep {
		return abi.Entry{}, abi.Errorf(abi.CodeInvalid, "inherit needs keep; other keys always come along")
	}
	e := &entry{value: bytes.Clone(value), version: version + 1, kept: args.Keep, inherit: args.Inherit}
	cost := e.cost(args.Key) - old.cost(args.Key)
	if err := h.spendLocked(cost); err != nil {
		return abi.Entry{}, err
	}
	if err := s.keepKeyLocked(args.Key, old, e); err != nil {
		s.storeBytes -= cost
		return abi.Entry{}, err
	}
	owner.putLocked(args.Key, e)
	return abi.Entry{Key: args.Key, Version: e.version}, nil
}

// DeleteKey is [abi.StoreDelete].
func (h *Holder) DeleteKey(args abi.KeyArgs) (abi.None, error) {
	s := h.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	owner, err := s.storeOwnerLocked(args.Owner)
	if err != nil {
		return abi.None{}, err
	}
	if err := s.keepKeyLocked(args.Key, owner.store[args.Key], nil); err != nil {
		return abi.None{}, err
	}
	s.storeBytes -= owner.store[args.Key].cost(args.Key)
	delete(owner.store, args.Key)
	return abi.None{}, nil
}

// ListKeys is [abi.StoreList].
func (h *Holder) ListKeys(args abi.KeyArgs) (abi.Entries, error) {
	s := h.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	owner, err := s.storeOwnerLocked(args.Owner)
	if err != nil {
		return abi.Entries{}, err
	}
	entries := []abi.Entry{}
	for key, e := range owner.store {
		if strings.HasPrefix(key, args.Key) {
			entries = append(entries, abi.Entry{Key: key, Version: e.version})
		}
	}
	slices.SortFunc(entries, func(a, b abi.Entry) int { return strings.Compare(a.Key, b.Key) })
	return abi.Entries{Entries: entries}, nil
}
