package httpapi

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

const (
	ticketsPath = "/tickets"
	authPath    = "/auth"
	// maxTickets bounds those that are issued and neither used nor expired.
	maxTickets = 10_000
)

var errNoCredential = errors.New("the token is missing or wrong")

// identify returns whose credential the request carries. A ticket is spent by it.
func (g *Guard) identify(r *http.Request) (subject string, err error) {
	err = errNoCredential
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		if subject, err = g.checkBearer(strings.TrimSpace(token)); err == nil {
			return subject, nil
		}
	}
	address := r.URL
	switch strings.TrimSuffix(r.URL.Path, "/") {
	case ticketsPath: // or one ticket could be renewed for ever
		return "", err
	case authPath:
		if original, bad := url.ParseRequestURI(r.Header.Get("X-Original-URI")); bad == nil {
			address = original
		}
	}
	if ticket := address.Query().Get("ticket"); ticket != "" {
		return g.tickets.redeem(ticket)
	}
	return "", err
}

func (g *Guard) checkBearer(token string) (subject string, err error) {
	// Comparing hashes hides the token's length too.
	given, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(g.Token))
	if subtle.ConstantTimeCompare(given[:], want[:]) == 1 && g.Token != "" {
		return "token", nil
	}
	if g.JWTKey == nil || strings.Count(token, ".") != 2 {
		return "", errNoCredential
	}
	options := []jwt.ParserOption{jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer(g.JWTIssuer)}
	if g.JWTAudience != "" {
		options = append(options, jwt.WithAudience(g.JWTAudience))
	}
	var claims jwt.RegisteredClaims
	if _, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return g.JWTKey, nil }, options...); err != nil {
		return "", fmt.Errorf("the JWT is refused: %w", err)
	}
	return "jwt:" + cmp.Or(claims.Subject, "-"), nil
}

// tickets are credentials for one request that can carry no header.
type tickets struct {
	mu     sync.Mutex
	issued map[[sha256.Size]byte]ticket
}

type ticket struct {
	subject string
	expires time.Time
}

func (t *tickets) issue(subject string, ttl time.Duration) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if len(t.issued) >= maxTickets {
		maps.DeleteFunc(t.issued, func(_ [sha256.Size]byte, old ticket) bool { return now.After(old.expires) })
	}
	if len(t.issued) >= maxTickets {
		return "", Failure(http.StatusTooManyRequests, "%d tickets are unused, which is the limit; each expires after %v", maxTickets, ttl)
	}
	if t.issued == nil {
		t.issued = map[[sha256.Size]byte]ticket{}
	}
	secret := rand.Text()
	t.issued[sha256.Sum256([]byte(secret))] = ticket{subject: subject, expires: now.Add(ttl)}
	return secret, nil
}

func (t *tickets) redeem(secret string) (subject string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := sha256.Sum256([]byte(secret))
	found, ok := t.issued[key]
	if delete(t.issued, key); !ok || time.Now().After(found.expires) {
		return "", errors.New("the ticket is unknown, used or expired")
	}
	return found.subject, nil
}

// Routes returns the routes that deal in credentials.
func (g *Guard) Routes() []*Route {
	issue := func(c *Call) error {
		ttl := time.Duration(g.TicketTTL)
		secret, err := g.tickets.issue(broker.CallerOf(c.R.Context()).Subject, ttl)
		if err != nil {
			return err
		}
		c.W.Header().Set("Cache-Control", "no-store")
		return c.JSON(struct {
			Ticket    string `json:"ticket"`
			ExpiresIn int    `json:"expires_in"`
		}{secret, int(ttl / time.Second)})
	}
	// A request that gets this far has been admitted.
	admitted := func(c *Call) error {
		return c.JSON(map[string]string{"status": "ok", "subject": broker.CallerOf(c.R.Context()).Subject})
	}
	return []*Route{
		{Route: manifest.Route{Method: "POST", Path: ticketsPath, Summary: "Trade a bearer token for a ticket that admits one request as ?ticket=."}, Serve: issue},
		{Route: Get(authPath, "Check the bearer token, or the ticket in X-Original-URI, for a reverse proxy."), Serve: admitted},
	}
}
