package httpapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/keys"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/principal"
)

const (
	ticketsPath = "/tickets"
	authPath    = "/auth"
	// maxTickets bounds those that are issued and neither used nor expired.
	maxTickets = 10_000
	// maxSandboxTickets keeps one sandbox from taking them all.
	maxSandboxTickets = 100
	// maxTeamTickets does the same for a team, with its sandboxes.
	maxTeamTickets = 1000
)

var (
	errNoCredential = errors.New("the token is missing or wrong")
	errNoSandbox    = errors.New("the token is missing or wrong: no sandbox has it, so its own may have been deleted")
)

// identify returns whose credential the request carries. A ticket is spent by it.
// Path is without a sandbox's prefix.
func (g *Guard) identify(r *http.Request, path string, endpoint broker.Endpoint) (caller principal.Principal, err error) {
	path, address := strings.TrimSuffix(path, "/"), r.URL
	if original, bad := url.ParseRequestURI(r.Header.Get("X-Original-URI")); bad == nil && path == authPath {
		address = original
	}
	query := address.Query()
	var refusal error // of the first credential that has more to say than that it is wrong
	for _, token := range tokensOf(r, query, endpoint) {
		bearer, err := g.checkBearer(token)
		if err == nil {
			return bearer, nil
		}
		if holder, known, err := g.checkAnywhere(r.Context(), Credential{SandboxToken: token}); known || err != nil {
			return holder, err
		} else if _, ofASandbox := fleet.TokenOwner(token); ofASandbox {
			refusal = errNoSandbox
		}
		if !errors.Is(err, errNoCredential) {
			refusal = cmp.Or(refusal, err)
		}
	}
	// A ticket cannot buy another, or one could be renewed for ever.
	if ticket := query.Get("ticket"); ticket != "" && path != ticketsPath {
		if holder, known, err := g.checkAnywhere(r.Context(), Credential{Ticket: ticket}); err != nil {
			return holder, err
		} else if known {
			return holder, g.recheck(holder)
		}
		refusal = cmp.Or(refusal, errors.New("the ticket is unknown, used or expired"))
	}
	return caller, cmp.Or(refusal, errNoCredential)
}

// Check returns whose a credential is, if this server has issued it. A ticket is spent by it.
func (g *Guard) Check(c Credential) (caller principal.Principal, known bool) {
	switch {
	case c.Visitor != nil:
		if id := g.Signer(c.Visitor.Sandbox, fleet.IsVisitorToken(c.Visitor.Token)); id != "" {
			return principal.Sandbox(id, "visitor:"+id), true
		}
	case c.Link != nil:
		if id := g.sandboxOfLink(c.Link); id != "" {
			return principal.Sandbox(id, "link:"+id), true
		}
	case c.Signature != nil:
		if id := g.signerOf(c.Signature); id != "" {
			return principal.Sandbox(id, "signature:"+id), true
		}
	case c.Ticket != "":
		return g.tickets.redeem(strings.TrimPrefix(c.Ticket, g.Mark))
	default:
		if id := g.SandboxOf(c.SandboxToken); id != "" {
			return principal.Sandbox(id, "token:"+id), true
		}
	}
	return caller, false
}

func (g *Guard) checkAnywhere(ctx context.Context, c Credential) (caller principal.Principal, known bool, _ error) {
	if caller, known = g.Check(c); known || replicasOf(ctx) == nil {
		return caller, known, nil
	}
	return replicasOf(ctx).Identify(ctx, c)
}

// checkBearer returns whose a token is, if it is the server's, a team's key or a JWT.
func (g *Guard) checkBearer(token string) (principal.Principal, error) {
	switch {
	case g.isServerToken(token):
		return principal.Operator("token"), nil
	case keys.IsKey(token):
		return g.checkKey(token)
	}
	claims, err := g.verifyJWT(token)
	if err != nil {
		return principal.Principal{}, err
	}
	return g.holderOfJWT(claims)
}

func (g *Guard) isServerToken(token string) bool {
	// Comparing hashes hides the token's length too.
	given, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(g.Token))
	return subtle.ConstantTimeCompare(given[:], want[:]) == 1 && g.Token != ""
}

// tickets are credentials for one request that can carry no header.
type tickets struct {
	mu     sync.Mutex
	issued map[[sha256.Size]byte]ticket
}

type ticket struct {
	caller  principal.Principal
	expires time.Time
}

func (t *tickets) issue(caller principal.Principal, ttl time.Duration) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if len(t.issued) >= maxTickets {
		maps.DeleteFunc(t.issued, func(_ [sha256.Size]byte, old ticket) bool { return now.After(old.expires) })
	}
	if len(t.issued) >= maxTickets {
		return "", Failure(http.StatusTooManyRequests, "%d tickets are unused, which is the limit; each expires after %v", maxTickets, ttl)
	}
	if id, confined := caller.SandboxID(); confined && t.countLocked(now, func(p principal.Principal) bool { other, _ := p.SandboxID(); return other == id }) >= maxSandboxTickets {
		return "", Failure(http.StatusTooManyRequests, "%d tickets of this sandbox are unused, which is the limit; each expires after %v", maxSandboxTickets, ttl)
	}
	if team := caller.Team(); team != "" && t.countLocked(now, func(p principal.Principal) bool { return p.Team() == team }) >= maxTeamTickets {
		return "", Failure(http.StatusTooManyRequests, "%d tickets of this team are unused, which is the limit; each expires after %v", maxTeamTickets, ttl)
	}
	if t.issued == nil {
		t.issued = map[[sha256.Size]byte]ticket{}
	}
	secret := rand.Text()
	t.issued[sha256.Sum256([]byte(secret))] = ticket{caller: caller, expires: now.Add(ttl)}
	return secret, nil
}

// countLocked counts the unused tickets of some callers. t.mu must be held.
func (t *tickets) countLocked(now time.Time, of func(principal.Principal) bool) (count int) {
	for _, issued := range t.issued {
		if of(issued.caller) && now.Before(issued.expires) {
			count++
		}
	}
	return count
}

func (t *tickets) redeem(secret string) (principal.Principal, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := sha256.Sum256([]byte(secret))
	found, ok := t.issued[key]
	if delete(t.issued, key); !ok || time.Now().After(found.expires) {
		return principal.Principal{}, false
	}
	return found.caller, true
}

type issuedTicket struct {
	Ticket    string `json:"ticket"`
	ExpiresIn int    `json:"expires_in"`
}

type admission struct {
	Status  string `json:"status"`
	Subject string `json:"subject"`
	Team    string `json:"team,omitempty"`
}

// GuardRoutes returns the routes that deal in credentials.
func GuardRoutes() []*Route[*Guard] {
	issue := func(g *Guard, c *Call) error {
		ttl := time.Duration(g.TicketTTL)
		secret, err := g.tickets.issue(principal.FromContext(c.R.Context()), ttl)
		if err != nil {
			return err
		}
		c.W.Header().Set("Cache-Control", "no-store")
		return c.JSON(issuedTicket{g.Mark + secret, int(ttl / time.Second)})
	}
	// A request that gets this far has been admitted.
	admitted := func(_ *Guard, c *Call) error {
		caller := principal.FromContext(c.R.Context())
		return c.JSON(admission{Status: "ok", Subject: caller.Subject, Team: caller.Team()})
	}
	return []*Route[*Guard]{
		{Route: manifest.Route{Method: "POST", Path: ticketsPath, Summary: "Trade a bearer token for a ticket that admits one request as ?ticket=.", Whole: issuedTicket{}}, Serve: issue},
		{Route: Get(authPath, "Check the bearer token, or the ticket in X-Original-URI, for a reverse proxy.").WithWhole(admission{}), Serve: admitted},
	}
}
