package pdktest

import (
	"maps"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

type entry struct {
	value   []byte
	version int64
	kept    bool
}

func storeGet(c *call, args abi.KeyArgs) (abi.Entry, error) {
	owner, err := c.host.open(args.Owner, c.host.root)
	if err != nil {
		return abi.Entry{}, err
	}
	e, ok := owner.store[args.Key]
	if !ok {
		return abi.Entry{}, abi.Errorf(abi.CodeNotFound, "the store has no key %q", args.Key)
	}
	c.result = e.value
	return abi.Entry{Key: args.Key, Version: e.version}, nil
}

func storePut(c *call, args abi.PutArgs) (abi.Entry, error) {
	owner, err := c.host.open(args.Owner, c.host.root)
	if err != nil {
		return abi.Entry{}, err
	}
	if args.Keep && owner != c.host.root {
		return abi.Entry{}, abi.Errorf(abi.CodeInvalid, "only the sandbox's own keys can be kept")
	} else if args.Inherit && !args.Keep {
		return abi.Entry{}, abi.Errorf(abi.CodeInvalid, "inherit needs keep; other keys always come along")
	}
	version := owner.store[args.Key].version
	if args.IfVersion != nil && *args.IfVersion != version {
		return abi.Entry{}, abi.Errorf(abi.CodeConflict, "key %q is at version %d, not %d", args.Key, version, *args.IfVersion)
	}
	if owner.store == nil {
		owner.store = map[string]entry{}
	}
	owner.store[args.Key] = entry{c.payload, version + 1, args.Keep}
	return abi.Entry{Key: args.Key, Version: version + 1}, nil
}

func storeDelete(c *call, args abi.KeyArgs) (abi.None, error) {
	owner, err := c.host.open(args.Owner, c.host.root)
	if err == nil {
		delete(owner.store, args.Key)
	}
	return abi.None{}, err
}

func storeList(c *call, args abi.KeyArgs) (out abi.Entries, _ error) {
	out.Entries = []abi.Entry{}
	owner, err := c.host.open(args.Owner, c.host.root)
	if err != nil {
		return out, err
	}
	for _, key := range slices.Sorted(maps.Keys(owner.store)) {
		if strings.HasPrefix(key, args.Key) {
			out.Entries = append(out.Entries, abi.Entry{Key: key, Version: owner.store[key].version})
		}
	}
	return out, nil
}
