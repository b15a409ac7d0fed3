package main

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// Jupyter's transports. Unix sockets are preferred: any user who shares the
// sandbox's network can subscribe to a kernel's output over TCP.
const (
	overUnix = "ipc"
	overTCP  = "tcp"
)

const (
	// headStart is how long a kernel may take to listen on Unix sockets before another is tried on TCP.
	headStart = 5 * time.Second
	// lastChance is how much longer it may take once the other is ready.
	lastChance = 2 * time.Second
)

// startKernel returns a kernel that is ready for code. The task owns it. A
// kernelspec does not say which transports it has, so the first start finds out.
func startKernel(t *pdk.Task, r abi.Runtime, dir string) (*kernel, error) {
	if isIPykernel(r) {
		return startOver(t, r, dir, overUnix)
	}
	key := fmt.Sprintf("transport/%x", sha256.Sum256([]byte(identity(r))))
	if _, known, err := pdk.Exchange(t, abi.StoreGet, abi.KeyArgs{Owner: abi.Sandbox, Key: key}, nil); err == nil {
		return startOver(t, r, dir, string(known))
	}
	k, transport, err := startOverEither(t, r, dir)
	if err == nil {
		_, _, _ = pdk.Exchange(t, abi.StorePut, abi.PutArgs{Owner: abi.Sandbox, Key: key}, []byte(transport)) // or it is found out again
	}
	return k, err
}

// startOverEither falls back to TCP if the kernel ends, or stays silent, when it is given Unix sockets.
func startOverEither(t *pdk.Task, r abi.Runtime, dir string) (*kernel, string, error) {
	first, conn, err := spawnKernel(t, r, dir, overUnix)
	if err != nil {
		return nil, "", err
	}
	if err := first.open(t, r, conn, headStart); err == nil || abi.CodeOf(err) == abi.CodeCancelled {
		return first, overUnix, err
	}
	deadline := t.Now().Add(startTimeout)
	second, err := startOver(t, r, dir, overTCP)
	// The first may only have been slow, and has then caught up by now.
	patience := lastChance
	if err != nil {
		patience = max(patience, until(t, deadline))
	}
	if first.open(t, r, conn, patience) != nil {
		_ = t.Close(first.Proc) // or it goes with the task
		return second, overTCP, err
	}
	if second != nil {
		_ = t.Close(second.Proc) // likewise
	}
	return first, overUnix, nil
}
