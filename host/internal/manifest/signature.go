package manifest

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

const tokenMark = "{token}"

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

// Signature says how a route's clients sign a URL with a sandbox's token, which then admits to that route.
// The signature is Prefix, and the SHA-256 of the text in base64 without padding.
type Signature struct {
	// Query is the parameter that carries it.
	Query  string `toml:"query"`
	Prefix string `toml:"prefix"`
	// Text has {token} once, after its fields. Any other {name} is that query parameter, or nothing.
	Text string `toml:"text"`
	// Expiry is a parameter with a Unix time. If a URL has it, ExpiryJoin and that time follow Text.
	Expiry     string `toml:"expiry"`
	ExpiryJoin string `toml:"expiry_join"`
	// ExpiredMessage replaces the host's refusal of a URL past that time.
	ExpiredMessage string `toml:"expired_message"`
}

func (s *Signature) check(r *Route) error {
	switch {
	case s == nil:
		return nil
	case s.Query == "" || strings.Count(s.Text, tokenMark) != 1:
		return errors.New("a signature needs query, and a text that has {token} once")
	case r.HasBody() && r.Body != BodyRaw || strings.Contains(r.Path, "{"):
		return errors.New(`a signature covers only the query, so its route may have no {field} in its path, and no body but a "raw" one`)
	}
	for name := range r.schema.Properties {
		if name != s.Query && name != s.Expiry && !strings.Contains(s.Text, "{"+name+"}") {
			return errors.New("the signature's text must have {" + name + "}, or the holder of a URL could change it")
		}
	}
	if _, after, _ := strings.Cut(s.Text, tokenMark); placeholder.MatchString(after) {
		return errors.New("the signature's text may have no {field} after {token}, or the holder of a URL could extend it")
	}
	return nil
}

// Param returns a query parameter as a handler gets it: the last of that name.
func Param(query url.Values, name string) string {
	if values := query[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// Around returns what a URL's signed text has before and after the token.
func (s *Signature) Around(query url.Values) (before, after string) {
	fill := func(text string) string {
		return placeholder.ReplaceAllStringFunc(text, func(mark string) string { return Param(query, strings.Trim(mark, "{}")) })
	}
	before, after, _ = strings.Cut(s.Text, tokenMark)
	before, after = fill(before), fill(after)
	if s.Expiry != "" && query.Has(s.Expiry) {
		after += s.ExpiryJoin + Param(query, s.Expiry)
	}
	return before, after
}
