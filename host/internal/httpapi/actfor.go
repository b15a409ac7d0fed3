package httpapi

import (
	"net/http"

	"github.com/sandhost/sandhost/host/internal/principal"
)

// teamHeader has the operator make a request as that team would.
const teamHeader = "Sandhost-Team"

// chooseTeam makes the operator a team, for a request that asks for that.
// It comes before forwarding, as the team decides what a name means.
func (c *chain) chooseTeam(next http.Handler) http.Handler {
	return step(func(x *exchange) error {
		names := x.r.Header.Values(teamHeader)
		if len(names) == 0 {
			return x.pass(next)
		} else if len(names) > 1 || names[0] == "" { // a gateway that has found no team must not get the operator's rights
			return Failure(http.StatusBadRequest, "the %s header must be sent once, with a team's name", teamHeader)
		}
		caller, err := ActFor(principal.FromContext(x.r.Context()), names[0], c.Sandboxes.KnowsTeam)
		if err != nil {
			return err
		}
		x.r = x.r.WithContext(principal.NewContext(x.r.Context(), caller))
		return x.pass(next)
	})
}

// ActFor returns the caller as the team that its request has named. Only the operator can name another than its own.
func ActFor(caller principal.Principal, team string, known func(team string) bool) (principal.Principal, error) {
	switch {
	case team == "" || team == caller.Team():
		return caller, nil
	case !caller.IsOperator(): // whether or not there is such a team
		return caller, Failure(http.StatusForbidden, "only the operator can act for another team")
	case !known(team):
		return caller, Failure(http.StatusUnprocessableEntity, "there is no team %.64q in sandbox.toml", team)
	}
	return caller.ActingFor(team), nil
}
