package egress

import (
	"slices"
	"strings"
)

// isIntranetName reports whether a name cannot be that of a public host: it has
// no dot, or lies in a domain that is reserved for private networks or commonly used by them.
func isIntranetName(name string) bool {
	domains := []string{"internal", "local", "localdomain", "home.arpa", "lan", "home", "corp", "intranet", "private", "svc"}
	return !strings.Contains(name, ".") || slices.ContainsFunc(domains, func(domain string) bool { return strings.HasSuffix(name, "."+domain) })
}
