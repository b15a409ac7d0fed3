package broker

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

const (
	maxKey = 1 << 10
	// entryOverhead is charged for each key, so that empty ones count too.
	entryOverhead = 128
)

type entry struct {
	value   []byte
	version int64
	kept    bool
}

func (e *entry) cost(key string) int64 {
	if e == nil {
		return 0
	}
	return int64(len(key) + len(e.value) + entryOverhead)
}

// spend counts bytes against the plugin's store limit. It needs s.mu.
func (s *scope) spend(g *generation, bytes int64) error {
	if bytes > 0 && s.storeBytes+bytes > int64(g.Limits.Store) {
		return abi.Errorf(abi.CodeLimit, "the store of plugin %q is full at %v; raise plugins.%s.limits.store", g.Name, g.Limits.Store, g.Name)
	}
	s.storeBytes += bytes
	return nil
}

// put sets a key. It needs the scope's lock.
func (n *node) put(key string, e *entry) {
	if n.store == nil {
		n.store = map[string]*entry{}
	}
	n.store[key] = e
}

// withStore is [withOwner] for an operation on keys, of which the sandbox's may be on disk.
func withStore[Out any](c *call, h abi.Handle, use func(owner *node) (Out, error)) (Out, error) {
	return withOwner(c, h, func(owner *node) (none Out, _ error) {
		if owner == c.scope.root {
			if err := c.scope.loadKeptLocked(); err != nil {
				return none, err
			}
		}
		return use(owner)
	})
}

// withOwner runs use on an owner, by default the sandbox, under the scope's lock.
func withOwner[Out any](c *call, h abi.Handle, use func(owner *node) (Out, error)) (Out, error) {
	c.scope.mu.Lock()
	defer c.scope.mu.Unlock()
	owner, err := c.scope.open(cmp.Or(h, abi.Sandbox))
	if err != nil {
		var none Out
		return none, err
	}
	return use(owner)
}

func storeGet(c *call, args abi.KeyArgs) (abi.Entry, error) {
	return withStore(c, args.Owner, func(owner *node) (abi.Entry, error) {
		e := owner.store[args.Key]
		if e == nil {
			return abi.Entry{}, abi.Errorf(abi.CodeNotFound, "the store has no key %.256q", args.Key)
		}
		c.result = e.value
		return abi.Entry{Key: args.Key, Version: e.version}, nil
	})
}

func storePut(c *call, args abi.PutArgs) (abi.Entry, error) {
	if len(args.Key) > maxKey {
		return abi.Entry{}, abi.Errorf(abi.CodeInvalid, "a key may have at most %d bytes", maxKey)
	}
	return withStore(c, args.Owner, func(owner *node) (abi.Entry, error) {
		old, version := owner.store[args.Key], int64(0)
		if old != nil {
			version = old.version
		}
		if args.IfVersion != nil && *args.IfVersion != version {
			return abi.Entry{}, abi.Errorf(abi.CodeConflict, "key %q is at version %d, not %d", args.Key, version, *args.IfVersion)
		}
		if args.Keep && owner != c.scope.root {
			return abi.Entry{}, abi.Errorf(abi.CodeInvalid, "only the sandbox's own keys can be kept")
		}
		e := &entry{value: bytes.Clone(c.payload), version: version + 1, kept: args.Keep}
		cost := e.cost(args.Key) - old.cost(args.Key)
		if err := c.scope.spend(c.generation, cost); err != nil {
			return abi.Entry{}, err
		}
		if err := c.scope.keepKeyLocked(args.Key, old, e); err != nil {
			c.scope.storeBytes -= cost
			return abi.Entry{}, err
		}
		owner.put(args.Key, e)
		return abi.Entry{Key: args.Key, Version: e.version}, nil
	})
}

func storeDelete(c *call, args abi.KeyArgs) (abi.None, error) {
	return withStore(c, args.Owner, func(owner *node) (abi.None, error) {
		if err := c.scope.keepKeyLocked(args.Key, owner.store[args.Key], nil); err != nil {
			return abi.None{}, err
		}
		c.scope.storeBytes -= owner.store[args.Key].cost(args.Key)
		delete(owner.store, args.Key)
		return abi.None{}, nil
	})
}

func storeList(c *call, args abi.KeyArgs) (abi.Entries, error) {
	return withStore(c, args.Owner, func(owner *node) (abi.Entries, error) {
		entries := []abi.Entry{}
		for key, e := range owner.store {
			if strings.HasPrefix(key, args.Key) {
				entries = append(entries, abi.Entry{Key: key, Version: e.version})
			}
		}
		slices.SortFunc(entries, func(a, b abi.Entry) int { return strings.Compare(a.Key, b.Key) })
		return abi.Entries{Entries: entries}, nil
	})
}
