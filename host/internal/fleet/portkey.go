package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"sync"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/stored"
)

// portKeyFile is no part of the record, so that no fork or export has it.
const portKeyFile = "ports.json"

// PortKey signs the URLs of one sandbox's ports, and is the source of its [Fleet.Token].
type PortKey struct {
	Secret []byte
	// Revoked ends when those URLs do.
	Revoked context.Context
}

type portKeyRecord struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	Secret []byte `json:"secret"`
}

// portKeys holds a sandbox's key, once that has been read or made.
type portKeys struct {
	mu      sync.Mutex
	current *PortKey
	revoke  context.CancelFunc
	deleted bool
	// absent says that there is no file, so that a search of all keys need not look again.
	absent bool
}

// dropLocked revokes the current key. k.mu must be held.
func (k *portKeys) dropLocked() {
	if k.current != nil {
		k.revoke()
		k.current = nil
	}
}

// end is for a sandbox that is being deleted.
func (k *portKeys) end() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.deleted = true
	k.dropLocked()
}

// lockPortKeys takes only an id: a name can pass to another sandbox.
func (f *Fleet) lockPortKeys(id string) (*portKeys, error) {
	m, err := f.find(id)
	if err != nil {
		return nil, err
	}
	m.ports.mu.Lock()
	if m.ID != id || m.ports.deleted {
		m.ports.mu.Unlock()
		return nil, abi.Errorf(abi.CodeNotFound, "no sandbox has the id %.130q", id)
	}
	return &m.ports, nil
}

// PortKey returns a sandbox's key without waking it. One that has none is not
// found, unless create is set.
func (f *Fleet) PortKey(id string, create bool) (*PortKey, error) {
	id = f.localID(id)
	k, err := f.lockPortKeys(id)
	if err != nil {
		return nil, err
	}
	defer k.mu.Unlock()
	if k.current != nil {
		return k.current, nil
	}
	errNone := abi.Errorf(abi.CodeNotFound, "the sandbox %s has given out no URL", id)
	if k.absent && !create {
		return nil, errNone
	}
	name, key := f.paths.sandbox(id, portKeyFile), portKeyRecord{}
	if err = stored.Read(name, id, &key); errors.Is(err, fs.ErrNotExist) || err == nil && len(key.Secret) == 0 {
		if k.absent = !create; k.absent {
			return nil, errNone
		}
		key = portKeyRecord{Format: stored.Format, ID: id, Secret: []byte(rand.Text())}
		if err = os.MkdirAll(f.paths.sandbox(id), 0o700); err == nil { // the default one may have no folder
			err = stored.Write(name, key)
		}
	}
	if err != nil {
		return nil, stored.Explain("keeping the key of the sandbox's ports", err)
	}
	k.current = &PortKey{Secret: key.Secret}
	k.current.Revoked, k.revoke = context.WithCancel(context.Background())
	return k.current, nil
}

// RevokePorts ends every URL that a sandbox has given out.
func (f *Fleet) RevokePorts(id string) error {
	k, err := f.lockPortKeys(id)
	if err != nil {
		return err
	}
	defer k.mu.Unlock()
	if err := os.Remove(f.paths.sandbox(id, portKeyFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return stored.Explain("revoking the sandbox's URLs", err)
	}
	k.dropLocked()
	return nil
}
