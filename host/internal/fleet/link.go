package fleet

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// A link's key admits to some routes of one plugin in one sandbox. It is the sandbox's id,
// a dot, and a hash of the plugin's name under the sandbox's derived token.

// LinkKey returns the key of a plugin's links to a sandbox. It is the same until [Fleet.RevokePorts].
func (f *Fleet) LinkKey(id, plugin string) (string, error) {
	token, err := f.derivedToken(id, true)
	if err != nil {
		return "", err
	}
	return id + "." + linkHash(token, plugin), nil
}

// ParseLinkKey returns the sandbox that a key names, and the test for [Fleet.Signer] that it is the plugin's key there.
func ParseLinkKey(key, plugin string) (id string, test func(token string) bool) {
	id, hash, _ := strings.Cut(key, ".")
	return id, func(token string) bool { return hmac.Equal([]byte(linkHash(token, plugin)), []byte(hash)) }
}

func linkHash(token, plugin string) string {
	const size = 20
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte("link of " + plugin))
	return hex.EncodeToString(mac.Sum(nil)[:size])
}
