package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"testing"
)

// ReplicaAddresses returns a pattern such as "127.9.8.1{n}:4567": a loopback
// address for each of up to ten replicas, which no other test listens on.
func ReplicaAddresses(t testing.TB) string {
	t.Helper()
	host := fmt.Sprintf("127.%d.%d.1", 1+rand.N(250), rand.N(250))
	l, err := net.Listen("tcp", host+"0:0")
	if err != nil {
		Missing(t, "loopback addresses beside 127.0.0.1: %v", err)
	}
	defer l.Close()
	return fmt.Sprintf("%s{n}:%d", host, l.Addr().(*net.TCPAddr).Port)
}

// ReplicaAddress fills in a pattern.
func ReplicaAddress(pattern string, replica int) string {
	return strings.ReplaceAll(pattern, "{n}", strconv.Itoa(replica))
}
