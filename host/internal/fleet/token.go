package fleet

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base32"
	"encoding/hex"
	"strings"
)

// Only the hash of a sandbox's first token is kept. For an API that gives a token out more
// than once, a sandbox has a second one, which is derived from its [PortKey] and ends in its id.

// Token returns a sandbox's derived token. It is the same until [Fleet.RevokePorts].
func (f *Fleet) Token(name string) (string, error) {
	m, err := f.find(name)
	if err != nil {
		return "", err
	}
	return f.derivedToken(m.ID, true)
}

func (f *Fleet) derivedToken(id string, create bool) (string, error) {
	const length = 26 // as in a random token
	key, err := f.PortKey(id, create)
	if err != nil {
		return "", err
	}
	mac := hmac.New(sha256.New, key.Secret)
	mac.Write([]byte("token of " + id)) // no port's label has a space
	return tokenPrefix + f.mark() + base32.StdEncoding.EncodeToString(mac.Sum(nil))[:length] + "_" + id, nil
}

// derivedOwner returns the id of the sandbox whose derived token this is, or "".
func (f *Fleet) derivedOwner(token string) string {
	rest, prefixed := strings.CutPrefix(token, tokenPrefix)
	if _, id, found := strings.Cut(rest, "_"); prefixed && found {
		return f.Signer(id, func(own string) bool { return hmac.Equal([]byte(own), []byte(token)) })
	}
	return ""
}

// IsVisitorToken returns the test for [Fleet.Signer] that given is a sandbox's visitor token. That admits
// only to its numbered ports and to routes with a visitor_header, and whoever has [Fleet.Token] can derive it.
func IsVisitorToken(given string) func(token string) bool {
	return func(token string) bool {
		mac := hmac.New(sha256.New, []byte(token))
		mac.Write([]byte("visitor"))
		return hmac.Equal([]byte(hex.EncodeToString(mac.Sum(nil))), []byte(given))
	}
}

// Signer returns the id of the sandbox whose derived token passes a test, or "".
// It tries the sandbox of that id or name, or with "" every one.
func (f *Fleet) Signer(name string, signed func(token string) bool) string {
	var ids []string
	f.mu.Lock()
	if name == "" {
		for id := range f.sandboxes {
			ids = append(ids, id)
		}
	} else if m, err := f.findLocked(name); err == nil {
		ids = []string{m.ID}
	}
	f.mu.Unlock()
	for _, id := range ids {
		if token, err := f.derivedToken(id, false); err == nil && signed(token) {
			return id
		}
	}
	return ""
}
