package host

import (
	"fmt"
	"path/filepath"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/keys"
)

// keysFile is in the data directory, unless the settings name another place.
const keysFile = "keys.json"

// keysBackend returns the place where the teams' keys are kept.
func keysBackend(cfg *config.Config) (keys.Backend, error) {
	switch auth := cfg.Auth; {
	case auth.KeysSecret != "":
		host, port := cfg.KubernetesAPI()
		secret, err := keys.OpenSecret(auth.KeysSecret, auth.ServiceAccountDir, host, port)
		if err != nil {
			return nil, fmt.Errorf("auth.keys_secret: %w", err)
		}
		return secret, nil
	case auth.KeysFile != "":
		return keys.File(auth.KeysFile), nil
	case cfg.Cluster.Replica != nil:
		return keys.Unshared{}, nil
	}
	return keys.File(filepath.Join(cfg.Server.DataDir, keysFile)), nil
}
