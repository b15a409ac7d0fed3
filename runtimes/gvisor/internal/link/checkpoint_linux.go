package link

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

const (
	// savedFile is the server's half of a checkpoint, in its folder. savedFormat is its version.
	savedFile   = "link.json"
	savedFormat = 1
)

// saved is what the server knew of the link when it was cut.
type saved struct {
	Format int `json:"format"`
	// Protocol is the version that the init in the checkpoint speaks.
	Protocol  int             `json:"protocol"`
	LastID    uint64          `json:"last_id"`
	Processes []savedProcess  `json:"processes"`
	Conns     []savedConn     `json:"connections"`
	Listeners []savedListener `json:"listeners"`
}

type savedProcess struct {
	ID          uint64              `json:"id"`
	PID         int                 `json:"pid"`
	Terminal    bool                `json:"terminal"`
	StderrFirst bool                `json:"stderr_first"`
	Input       *wire.OutboundState `json:"input"`
	Stdout      wire.InboundState   `json:"stdout"`
	Stderr      wire.InboundState   `json:"stderr"`
}

type savedConn struct {
	ID     uint64             `json:"id"`
	Local  netip.AddrPort     `json:"local"`
	Remote netip.AddrPort     `json:"remote"`
	In     wire.InboundState  `json:"in"`
	Out    wire.OutboundState `json:"out"`
}

type savedListener struct {
	ID uint64         `json:"id"`
	At netip.AddrPort `json:"at"`
}

// savable is an object that outlasts a checkpoint.
type savable interface{ saveTo(*saved) }

func (p *Process) saveTo(s *saved) {
	own := savedProcess{ID: p.id, PID: p.pid, Terminal: p.terminal, StderrFirst: p.stderrFirst, Stdout: p.stdout.State(), Stderr: p.stderr.State()}
	if p.input != nil {
		own.Input = new(p.input.State())
	}
	s.Processes = append(s.Processes, own)
}

func (k *conn) saveTo(s *saved) {
	s.Conns = append(s.Conns, savedConn{k.id, k.local, k.remote, k.in.State(), k.out.State()})
}

func (l *listener) saveTo(s *saved) { s.Listeners = append(s.Listeners, l.savedListener) }

// keep has checkpoints include an object.
func (c *Client) keep(id uint64, object savable) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.objects[id] = object
}

// Hold is [runtimes.Checkpointer.Hold].
func (c *Client) Hold(ctx context.Context) (release func(), err error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if release, err = c.conn.Hold(ctx); err != nil && c.Err() != nil {
		err = runtimes.ErrStopped
	}
	return release, err
}

// Cut prepares a held link for a checkpoint: it empties both pipes, and writes the
// server's half into dir. Nothing passes until resume is called. After an error the link runs on.
func (c *Client) Cut(ctx context.Context, dir string) (resume func(), err error) {
	if !c.conn.IsHeld() {
		return nil, errors.New("a sandbox must be held before its checkpoint")
	}
	thawed := c.ExpectSilence()
	resume = sync.OnceFunc(func() {
		c.conn.Resume()
		thawed()
	})
	ctx, cancel := context.WithTimeoutCause(ctx, processPatience, errSilent)
	defer cancel()
	if err = c.conn.Cut(ctx); err == nil {
		err = c.save(dir)
	}
	if err != nil {
		resume()
		if c.Err() != nil {
			err = runtimes.ErrStopped
		}
		return nil, err
	}
	return resume, nil
}

func (c *Client) save(dir string) error {
	c.mu.Lock()
	s := saved{Format: savedFormat, Protocol: c.protocol, LastID: c.lastID}
	for _, object := range c.objects {
		if object != nil {
			object.saveTo(&s)
		}
	}
	c.mu.Unlock()
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, savedFile), text, 0o600)
}

func load(dir string) (s saved, err error) {
	text, err := os.ReadFile(filepath.Join(dir, savedFile))
	if err == nil {
		err = json.Unmarshal(text, &s)
	} else if !errors.Is(err, fs.ErrNotExist) { // another try may succeed
		return s, err
	}
	if s.Format != 0 && (s.Format != savedFormat || s.Protocol < wire.OldestVersion || s.Protocol > wire.Version) || err == nil && s.Format == 0 {
		err = fmt.Errorf("another version of Sandhost has saved it, with format %d and protocol %d; this one has %d and %d", s.Format, s.Protocol, savedFormat, wire.Version)
	}
	if err != nil {
		return s, fmt.Errorf("%w: %w", runtimes.ErrCannotRestore, err)
	}
	return s, nil
}

// CheckSaved returns [runtimes.ErrCannotRestore] if [Reattach] could not use what [Client.Cut] has written into dir.
func CheckSaved(dir string) error {
	_, err := load(dir)
	return err
}

// Reattach takes over the transport of an init that is restored from the checkpoint in dir, and returns once that answers.
func Reattach(ctx context.Context, t *Transport, dir string) (*Client, error) {
	s, err := load(dir)
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	c := newClient(t)
	c.lastID, c.protocol = s.LastID, s.Protocol
	for _, p := range s.Processes {
		c.untaken[p.ID] = c.openProcess(p)
	}
	for _, k := range s.Conns {
		c.untaken[k.ID] = c.openConn(k, true)
	}
	for _, l := range s.Listeners {
		c.untaken[l.ID] = c.openListener(l)
	}
	maps.Copy(c.objects, c.untaken)
	go c.conn.Run(c.receive)
	keeping := begin(ctx, c, wire.Keep, wire.Head{}, slices.Collect(maps.Keys(c.untaken)))
	c.conn.Resume()
	if _, err := keeping.await(ctx); err != nil {
		c.Close()
		return nil, fmt.Errorf("connecting to the sandbox's restored init: %w", err)
	}
	return c, nil
}

// take claims an object that a restore has brought.
func take[T savable](c *Client, wanted func(T) bool) (none T, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, object := range c.untaken {
		if found, ok := object.(T); ok && wanted(found) {
			delete(c.untaken, id)
			return found, nil
		}
	}
	return none, fmt.Errorf("the checkpoint has nothing of that id to give back: %w", fs.ErrNotExist)
}

// HasTerminal reports whether a process has a terminal. It need not have been taken.
func (c *Client) HasTerminal(id runtimes.ID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, ok := c.objects[uint64(id)].(*Process)
	return ok && p.terminal
}

// TakeProcess is [runtimes.Restored.TakeProcess].
func (c *Client) TakeProcess(id runtimes.ID, stdout, stderr io.WriteCloser) (*Process, error) {
	p, err := take(c, func(p *Process) bool { return p.ID() == id })
	if err == nil {
		p.run(stdout, stderr)
	}
	return p, err
}

// TakeConn is [runtimes.Restored.TakeConn].
func (c *Client) TakeConn(id runtimes.ID) (net.Conn, error) {
	k, err := take(c, func(k *conn) bool { return k.ID() == id })
	if err != nil {
		return nil, err
	}
	return k, nil
}

// CloseRest is [runtimes.Restored.CloseRest]. It also closes the listeners that nobody has asked for again.
func (c *Client) CloseRest() {
	c.mu.Lock()
	rest := c.untaken
	c.untaken = nil
	c.mu.Unlock()
	var closing sync.WaitGroup
	for _, object := range rest {
		switch object := object.(type) {
		case *Process:
			object.forget()
			closing.Go(object.Close)
		case io.Closer:
			_ = object.Close() // cannot fail
		}
	}
	closing.Wait()
}
