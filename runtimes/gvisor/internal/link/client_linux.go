// Package link is the server's end of the link to the init inside gVisor. A [Client] starts the
// sandbox's processes, connects to its ports and uses its files, and all of that outlasts a checkpoint.
//
// The sandbox's root can take over the init. So every reply is checked, and an init
// that leaves a call without a context unanswered for too long ends the link.
package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

const (
	// maxObjects bounds a sandbox's processes, connections, open files and watchers together.
	maxObjects = 4096

	// These bound the wait for an answer about a process, about a file, and for the removal of a tree.
	processPatience, filePatience, removePatience = time.Minute, 5 * time.Minute, time.Hour
)

// errSilent ends a link on which a call has run out of patience.
var errSilent = errors.New("the sandbox's init does not answer")

// User is who a process or a file call is. Nil stands for the init's own user.
type User = wire.User

// Client is the link to one init. It is safe for concurrent use.
type Client struct {
	conn *wire.Conn
	// protocol is the version that the init speaks, which is older than this server's if an older one has booted it.
	protocol int

	mu sync.Mutex
	// lastID counts calls and objects.
	lastID uint64
	calls  map[uint64]chan []byte
	// silences counts the freezes and cuts in force, and thawedAt is when the latest ended.
	silences int
	thawedAt time.Time
	// objects has each id in use. A value is nil unless the object outlasts a checkpoint.
	objects map[uint64]savable
	// untaken are the objects that a restore has brought, and that nobody has asked for yet.
	untaken map[uint64]savable
}

func newClient(t *Transport) *Client {
	return &Client{conn: wire.New(wire.Server, t.in, t.out), calls: map[uint64]chan []byte{}, objects: map[uint64]savable{}, untaken: map[uint64]savable{}}
}

// Connect takes over the transport of a new init, and returns once that answers.
func Connect(ctx context.Context, t *Transport) (*Client, error) {
	c := newClient(t)
	c.protocol = wire.Version
	go c.conn.Run(c.receive)
	version, err := call(ctx, c, wire.Hello, wire.Head{}, wire.None{})
	if err == nil && version != wire.Version {
		err = fmt.Errorf("it speaks version %d of the protocol, and this server speaks %d", version, wire.Version)
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("connecting to the sandbox's init: %w", err)
	}
	return c, nil
}

// Done is closed once the link has ended. The sandbox must then be killed.
func (c *Client) Done() <-chan struct{} { return c.conn.Done() }

// Err says why the link has ended, or is nil.
func (c *Client) Err() error { return c.conn.Err() }

// Close ends the link, and sends nothing. Calls then fail with [runtimes.ErrStopped].
func (c *Client) Close() { c.conn.Close(runtimes.ErrStopped) }

// Control has the init pass a request to package guest.
func (c *Client) Control(ctx context.Context, request []byte) (reply []byte, err error) {
	return call(ctx, c, wire.Control, wire.Head{}, request)
}

// LimitProcesses bounds the processes and threads of all trees together. Zero stands for no limit.
func (c *Client) LimitProcesses(ctx context.Context, n int) error {
	_, err := call(ctx, c, wire.LimitProcesses, wire.Head{}, n)
	return err
}

// HasOrphans is [runtimes.Machine.HasOrphans].
func (c *Client) HasOrphans() bool {
	found, _ := callPromptly(c, wire.HasOrphans, 0, wire.None{}) // the link has ended, and the sandbox with it
	return found
}
