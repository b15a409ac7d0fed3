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

// hostLoopback is a name for the host's loopback. Unlike one below localhost, no client takes it for the sandbox itself.
const hostLoopback = "host.sandhost.internal"

// isLoopbackName reports whether a name stands for the host's loopback, with no lookup.
func isLoopbackName(name string) bool {
	return strings.HasSuffix("."+name, ".localhost") || strings.HasSuffix("."+name, "."+hostLoopback)
}
