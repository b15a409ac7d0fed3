package rules

import "strings"

// NamesHeader reports whether an entry of a route's headers, such as "Accept" or "X-Meta-*", covers a header.
func NamesHeader(entry, header string) bool {
	if prefix, open := strings.CutSuffix(entry, "*"); open {
		return len(header) > len(prefix) && strings.EqualFold(header[:len(prefix)], prefix)
	}
	return strings.EqualFold(entry, header)
}
