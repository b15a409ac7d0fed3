package host

import (
	"context"
	"fmt"

	"github.com/sandhost/sandhost/host/config"
)

// DrainState says how far a server is from holding nothing.
type DrainState struct {
	Draining bool `json:"draining"`
	// Sandboxes and Snapshots count what it has, beside default sandboxes.
	Sandboxes int `json:"sandboxes"`
	Snapshots int `json:"snapshots"`
}

// Drain has the server take no new sandboxes, or with false take them again.
// It goes on serving those that it has.
func (s *Server) Drain(on bool) DrainState {
	census := s.fleet.Census()
	return DrainState{Draining: s.cluster.Drain(on), Sandboxes: census.Named, Snapshots: census.Snapshots}
}

// RequestDrain is [Server.Drain] for the server that uses cfg's data directory.
func RequestDrain(ctx context.Context, cfg *config.Config, on bool) (state DrainState, err error) {
	err = control(ctx, cfg, fmt.Sprintf("/drain?on=%t", on), &state)
	return state, err
}

// clusterSettings has none for a private server, which must not pass for the replica beside it.
func (opts Options) clusterSettings(cfg *config.Config) config.Cluster {
	if opts.Private {
		return config.Cluster{}
	}
	return cfg.Cluster
}

// reloadCluster returns the settings that a reload puts in force. A replica's
// number is in its ids, so that and the secret stay as they are.
func reloadCluster(running, wanted config.Cluster) config.Cluster {
	if (running.Replica == nil) != (wanted.Replica == nil) || running.Replica != nil && *running.Replica != *wanted.Replica {
		return running
	}
	wanted.Secret = running.Secret
	return wanted
}
