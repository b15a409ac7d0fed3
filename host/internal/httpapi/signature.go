package httpapi

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/principal"
)

// Signature is the claim that a URL was signed with a sandbox's token.
type Signature struct {
	// Sandbox is the one that the request names. Without one, any may have signed.
	Sandbox string `json:"sandbox,omitempty"`
	// Before and After are the signed text around the token.
	Before []byte `json:"before"`
	After  []byte `json:"after"`
	Digest string `json:"digest"`
}

// maxSignedText bounds what a stranger can have hashed once for each sandbox.
const maxSignedText = 8 << 10

func (s *Signature) matchesToken(token string) bool {
	hash := sha256.New()
	hash.Write(s.Before)
	hash.Write([]byte(token))
	hash.Write(s.After)
	return subtle.ConstantTimeCompare([]byte(base64.RawStdEncoding.EncodeToString(hash.Sum(nil))), []byte(s.Digest)) == 1
}

// signerOf returns the id of this server's sandbox that has made a signature, or "".
func (g *Guard) signerOf(s *Signature) string {
	if s.Sandbox == "" { // strangers can ask for such a search, so they get one core at most
		g.searching.Lock()
		defer g.searching.Unlock()
	}
	return g.Signer(s.Sandbox, s.matchesToken)
}

// signatureRule returns how the request's route is signed, or nil if it is not.
func (x *exchange) signatureRule() *manifest.Signature {
	if !x.match.Found {
		return nil
	}
	return x.match.Value.Route.Signature
}

// admitSigned returns the sandbox that has signed a URL. A signature that fails is refused even with auth off.
func (g *Guard) admitSigned(r *http.Request, rule *manifest.Signature, sandbox string) (principal.Principal, error) {
	query := r.URL.Query()
	before, after := rule.Around(query)
	digest, prefixed := strings.CutPrefix(manifest.Param(query, rule.Query), rule.Prefix)
	errWrong := Failure(http.StatusUnauthorized, "the URL's signature is wrong, or has been revoked, or its sandbox has been deleted")
	switch {
	case !prefixed || len(digest) != base64.RawStdEncoding.EncodedLen(sha256.Size):
		return principal.Principal{}, errWrong
	case len(before)+len(after) > maxSignedText:
		return principal.Principal{}, Failure(http.StatusRequestURITooLong, "a URL's signed text may have at most %d bytes", maxSignedText)
	case rule.Expiry != "" && query.Has(rule.Expiry):
		if expiry, err := strconv.ParseInt(manifest.Param(query, rule.Expiry), 10, 64); err != nil || expiry < time.Now().Unix() {
			return principal.Principal{}, Failure(http.StatusUnauthorized, "%s", cmp.Or(rule.ExpiredMessage, "the URL has expired"))
		}
	}
	caller, known, err := g.checkAnywhere(r.Context(), Credential{
		Signature: &Signature{Sandbox: sandbox, Before: []byte(before), After: []byte(after), Digest: digest},
	})
	if err != nil {
		return caller, err
	} else if !known {
		return principal.Principal{}, errWrong
	}
	caller.Address = r.RemoteAddr
	return caller, nil
}
