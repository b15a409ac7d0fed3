package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sandhost/sandhost/host/internal/principal"
)

const (
	// clockLeeway allows for an issuer whose clock differs from the server's.
	clockLeeway = 15 * time.Second
	// lastDate bounds a JWT's times, in seconds. A far larger one would overflow.
	lastDate = 1e15
)

// verifyJWT returns the claims of a JWT that is meant for this server.
func (g *Guard) verifyJWT(text string) (jwt.MapClaims, error) {
	if g.JWTKey == nil || strings.Count(text, ".") != 2 {
		return nil, errNoCredential
	}
	options := []jwt.ParserOption{jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer(g.JWTIssuer), jwt.WithLeeway(clockLeeway)}
	if g.JWTAudience != "" {
		options = append(options, jwt.WithAudience(g.JWTAudience))
	}
	claims := jwt.MapClaims{}
	token, err := jwt.ParseWithClaims(text, claims, func(*jwt.Token) (any, error) { return g.JWTKey, nil }, options...)
	if err == nil {
		err = g.checkMeaning(token.Header, claims)
	}
	if err == nil {
		_, err = claims.GetSubject()
	}
	if err != nil {
		return nil, fmt.Errorf("the JWT is refused: %w", err)
	}
	return claims, nil
}

// holderOfJWT returns the caller whom verified claims name.
func (g *Guard) holderOfJWT(claims jwt.MapClaims) (caller principal.Principal, err error) {
	subject, _ := claims.GetSubject() // verified
	if subject = "jwt:" + cmp.Or(subject, "-"); g.JWTsNameTeams() {
		caller, err = g.memberByClaim(claims, subject)
	} else if err = g.checkNotOfFormerTeam(claims); err == nil {
		caller = principal.Operator(subject)
	}
	caller.FromJWT = true
	return caller, err
}

func (g *Guard) memberByClaim(claims jwt.MapClaims, subject string) (principal.Principal, error) {
	team, _ := claims[g.TeamClaim()].(string)
	if team == "" {
		return principal.Principal{}, fmt.Errorf("the JWT is refused: its claim %q (auth.jwt_team_claim) must be a string that names its team", g.TeamClaim())
	}
	return g.memberOf(team, subject)
}

// checkNotOfFormerTeam keeps a team's JWT from becoming the operator's when the last team has left.
func (g *Guard) checkNotOfFormerTeam(claims jwt.MapClaims) error {
	for _, claim := range g.FormerTeamClaims {
		if _, present := claims[claim]; present {
			return fmt.Errorf("the JWT is refused: its claim %q names a team, and this server no longer has teams", claim)
		}
	}
	return nil
}

// checkMeaning applies the rules of RFC 7515 and 7519 that the library leaves to its caller.
func (g *Guard) checkMeaning(header map[string]any, claims jwt.MapClaims) error {
	if _, present := header["crit"]; present {
		return errors.New(`its header has "crit", and this server understands no extension`)
	}
	if _, present := claims["aud"]; present && g.JWTAudience == "" {
		return errors.New(`it names an audience ("aud"), and this server has none; set auth.jwt_audience`)
	}
	for _, name := range []string{"exp", "nbf"} {
		value, present := claims[name]
		if seconds, isNumber := value.(float64); present && (!isNumber || seconds > lastDate) {
			return fmt.Errorf("its %q is not a time in seconds", name)
		} else if present && name == "exp" && seconds <= 0 { // the library takes 0 for absent
			return jwt.ErrTokenExpired
		}
	}
	return nil
}
