package keys

import (
	"context"
	"time"

	"github.com/sandhost/sandhost/abi"
)

// Unshared is the [Backend] of a replica that has been given no shared one. It holds no key and
// takes none, as a key would work, and could be revoked, on one replica only.
type Unshared struct{}

func (Unshared) String() string { return "no store" }

func (Unshared) lease() time.Duration { return time.Second }

func (Unshared) read(context.Context) ([]byte, error) { return nil, nil }

func (Unshared) update(context.Context, func([]byte) ([]byte, error)) error {
	return abi.Errorf(abi.CodeConflict, "replicas need one place for their keys; set auth.keys_secret, or auth.keys_file to a file that they share")
}
