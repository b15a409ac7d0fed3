package httpapi

import (
	"errors"
	"fmt"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/principal"
)

var (
	errRevoked = errors.New("the key is wrong, or has been revoked")
	// errKeysUnread leaves out the cause, as its caller has not been admitted.
	errKeysUnread = abi.Errorf(abi.CodeUnavailable, "the server cannot read its keys now; its log says why")
)

// SetTeams puts the teams of sandbox.toml in force. Once a guard has had a team, it takes no JWT for the
// operator's until a restart: otherwise, removing the last team would give its members the whole server.
func (g *Guard) SetTeams(teams map[string]config.Team) {
	if len(teams) > 0 || g.teams.Load() != nil {
		g.teams.Store(&teams)
	}
}

// HasTeam reports whether a team is in force.
func (g *Guard) HasTeam(name string) (found bool) {
	if teams := g.teams.Load(); teams != nil {
		_, found = (*teams)[name]
	}
	return found
}

// JWTsNameTeams reports whether a JWT must name its team. If not, every JWT is the operator's.
func (g *Guard) JWTsNameTeams() bool { return g.teams.Load() != nil || g.JWTTeamClaim != "" }

func (g *Guard) checkKey(key string) (principal.Principal, error) {
	if g.teams.Load() == nil {
		return principal.Principal{}, errNoCredential
	}
	info, found, err := g.Keys.Check(key)
	switch {
	case err != nil:
		return principal.Principal{}, errKeysUnread
	case !found:
		return principal.Principal{}, errRevoked
	}
	caller, err := g.memberOf(info.Team, "key:"+info.ID)
	caller.KeyID = info.ID
	return caller, err
}

func (g *Guard) memberOf(team, subject string) (principal.Principal, error) {
	if !g.HasTeam(team) {
		return principal.Principal{}, fmt.Errorf("the credential is for the team %.80q, which this server does not have", team)
	}
	return principal.Team(team, subject), nil
}

// revocable reports whether the caller was admitted by a credential that can lose its force while the server runs.
func revocable(caller principal.Principal) bool {
	return caller.KeyID != "" || caller.FromJWT
}

// recheck returns an error if a caller who was admitted earlier would not be now.
func (g *Guard) recheck(caller principal.Principal) error {
	if !revocable(caller) {
		return nil
	}
	if caller.IsOperator() {
		if g.JWTsNameTeams() {
			return errors.New("the server now has teams, so a JWT must name one")
		}
		return nil
	}
	if caller.KeyID != "" {
		if found, err := g.Keys.Has(caller.KeyID); err != nil {
			return errKeysUnread
		} else if !found {
			return errRevoked
		}
	}
	_, err := g.memberOf(caller.Team(), caller.Subject)
	return err
}
