package cluster_test

import (
	"testing"
)

// BenchmarkRequest measures what forwarding adds to the cheapest request that there is.
func BenchmarkRequest(b *testing.B) {
	c := three(b, virtual, "")
	id, own := c.create(1, J{"name": "named"})
	for _, way := range []struct {
		name, sandbox, token string
		through              int
	}{{"owner", id, token, 1}, {"id", id, token, 0}, {"name", "named", token, 0}, {"token", id, own, 0}} {
		b.Run(way.name, func(b *testing.B) {
			for b.Loop() {
				c.at[way.through].Do(b, "GET", "/v1/sandboxes/"+way.sandbox, nil, "Authorization", "Bearer "+way.token).OK()
			}
		})
	}
}
