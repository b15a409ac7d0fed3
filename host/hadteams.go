package host

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/sandhost/sandhost/host/config"
)

// hadTeamsFile is in the data directory of a server that has ever had a team.
const (
	hadTeamsFile   = "had-teams.json"
	hadTeamsFormat = 1
)

type hadTeams struct {
	Format int `json:"format"`
	// Claims are those that have named a JWT's team.
	Claims []string `json:"jwt_claims"`
}

// rememberTeams notes in the data directory that the server has teams, if it has. It returns the claims that have
// ever named one. A JWT with such a claim was made for a team, so it must not be the operator's once no team is left.
func rememberTeams(cfg *config.Config) (claims []string, err error) {
	file, had := filepath.Join(cfg.Server.DataDir, hadTeamsFile), hadTeams{}
	switch text, err := os.ReadFile(file); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case json.Unmarshal(text, &had) != nil || had.Format != hadTeamsFormat:
		return nil, fmt.Errorf("%s is damaged, or from a later Sandhost; without it, a former team's JWT would be the operator's while there are no teams", file)
	}
	if len(cfg.Teams) == 0 || slices.Contains(had.Claims, cfg.Auth.TeamClaim()) {
		return had.Claims, nil
	}
	had.Claims = append(had.Claims, cfg.Auth.TeamClaim())
	text, err := json.Marshal(hadTeams{hadTeamsFormat, had.Claims})
	if err == nil {
		err = renameio.WriteFile(file, text, 0o644, renameio.WithTempDir(cfg.Server.DataDir))
	}
	if err != nil {
		return nil, fmt.Errorf("noting that the server has teams: %w", err)
	}
	return had.Claims, nil
}
