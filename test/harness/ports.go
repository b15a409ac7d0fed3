package harness

import (
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"testing"
)

var portsTried atomic.Int64

// FreePort returns a loopback port that stays free while nothing listens on it.
// It lies below the range from which the system gives ports to other tests.
func FreePort(t testing.TB) int {
	t.Helper()
	const first, perProcess, processes = 12000, 100, 200
	var err error
	for range perProcess {
		port := first + os.Getpid()%processes*perProcess + int(portsTried.Add(1)%perProcess)
		var l net.Listener
		if l, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			_ = l.Close()
			return port
		}
	}
	t.Fatal(err)
	return 0
}
