package cluster

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sandhost/sandhost/host/internal/principal"
)

const (
	// noteHeader carries a [note].
	noteHeader = "Sandhost-Peer"
	// noteLife is also how far the replicas' clocks may differ.
	noteLife = 2 * time.Minute
)

// note is what a replica says of a request that it sends to another. It is good
// for that request's method and address only, so whoever has taken over a
// replica's address learns neither the secret nor anything to use elsewhere.
type note struct {
	jwt.RegisteredClaims
	From    int     `json:"from"`
	To      int     `json:"to"`
	Request string  `json:"req"`
	Purpose purpose `json:"for"`
	// Caller is whom the sender has admitted to the API. For a port it has only the address.
	Caller principal.Principal `json:"caller,omitzero"`
}

// purpose keeps a client's request, whatever its path, from passing for a replica's own.
type purpose string

const (
	forQuestion purpose = "question"
	forAPI      purpose = "api"
	forPort     purpose = "port"
)

// notary signs and checks notes.
type notary struct {
	key    []byte
	parser *jwt.Parser
}

func newNotary(secret string) notary {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("sandhost replicas 1"))
	return notary{mac.Sum(nil), jwt.NewParser(jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}), jwt.WithExpirationRequired())}
}

func digest(r *http.Request) string {
	sum := sha256.Sum256([]byte(r.Method + " " + r.Host + r.URL.RequestURI()))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

func (n notary) sign(r *http.Request, said note) {
	said.Request, said.ExpiresAt = digest(r), jwt.NewNumericDate(time.Now().Add(noteLife))
	signed, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, said).SignedString(n.key) // fails only for a key of another type
	r.Header.Set(noteHeader, signed)
}

// check returns the note of a request that has reached the replica self.
func (n notary) check(r *http.Request, self int) (said note, err error) {
	_, err = n.parser.ParseWithClaims(r.Header.Get(noteHeader), &said, func(*jwt.Token) (any, error) { return n.key, nil })
	switch {
	case errors.Is(err, jwt.ErrTokenExpired):
		return said, fmt.Errorf("the request was signed over %v ago; the replicas' clocks must agree", noteLife)
	case err != nil:
		return said, fmt.Errorf("the %s header is not signed with this cluster's secret; cluster.secret must be the same on every replica", noteHeader)
	case said.Request != digest(r):
		return said, errors.New("the request was changed on its way; replicas must reach each other without a proxy")
	case said.To != self:
		return said, fmt.Errorf("a request for replica %d has reached replica %d; each address in cluster.peers must be that of one replica", said.To, self)
	}
	return said, nil
}
