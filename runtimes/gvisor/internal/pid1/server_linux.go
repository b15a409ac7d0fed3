package pid1

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/guest"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
	"github.com/sandhost/sandhost/runtimes/local"
)

// server is the init's end of the link. It answers the calls of the server outside.
type server struct {
	conn     *wire.Conn
	site     *site
	table    local.ProcessTable
	handlers map[byte]handler
	// starting is held shared by each start of a process, and alone while the processes are stopped.
	starting sync.RWMutex

	mu      sync.Mutex
	objects map[uint64]*object
}

// object is something that the server has an id for.
type object struct {
	// life ends when the object is closed, which may be before it is made.
	life context.Context
	end  context.CancelFunc
	// made is closed once value is set, or is known to stay nil.
	made  chan struct{}
	value io.Closer
}

// request is one call.
type request struct {
	wire.Head
	// target and fresh are the objects that its head names, or nil.
	target, fresh *object
}

// handler serves a call whose arguments are still encoded.
type handler func(r request, args []byte) (result any, err error)

// handle sets the function that serves an operation.
func handle[Args, Result any](s *server, op wire.Op[Args, Result], serve func(request, Args) (Result, error)) {
	s.handlers[byte(op)] = func(r request, encoded []byte) (any, error) {
		var args Args
		if _, err := wire.Decode(encoded, &args); err != nil {
			return nil, err
		}
		return serve(r, args)
	}
}

// handleOn is [handle] for an operation on an object of one type.
func handleOn[T, Args, Result any](s *server, op wire.Op[Args, Result], serve func(T, request, Args) (Result, error)) {
	handle(s, op, func(r request, args Args) (result Result, err error) {
		value, err := valueOf[T](r.target)
		if err != nil {
			return result, err
		}
		return serve(value, r, args)
	})
}

func valueOf[T any](o *object) (value T, err error) {
	if o != nil {
		<-o.made
		if value, ok := o.value.(T); ok {
			return value, nil
		}
	}
	return value, fs.ErrClosed
}

var none wire.None

func newServer(conn *wire.Conn, site *site) *server {
	s := &server{conn: conn, site: site, handlers: map[byte]handler{}, objects: map[uint64]*object{}}
	handle(s, wire.Hello, func(request, wire.None) (int, error) { return wire.Version, nil })
	handle(s, wire.Keep, s.keep)
	handleOn(s, wire.Close, func(value io.Closer, _ request, _ wire.None) (wire.None, error) { return none, value.Close() })
	handle(s, wire.Control, func(_ request, message []byte) ([]byte, error) { return guest.Handle(message) })
	handle(s, wire.LimitProcesses, func(_ request, n int) (wire.None, error) { return none, site.limitProcesses(n) })
	handle(s, wire.HasOrphans, func(request, wire.None) (bool, error) { return site.hasOrphans(), nil })
	handle(s, wire.StopProcesses, s.stopProcesses)
	s.handleProcesses()
	s.handleNetwork()
	s.handlePaths()
	s.handleOpenFiles()
	s.handleWatchers()
	return s
}

// dispatch finds a call's objects in the order in which the calls come, and serves it on a goroutine of its own.
func (s *server) dispatch(key wire.Key, message []byte) {
	var r request
	args, err := wire.Decode(message, &r.Head)
	serve := s.handlers[key.Slot]
	if serve == nil { // a newer server's
		serve = func(request, []byte) (any, error) { return nil, errors.ErrUnsupported }
	}
	if err != nil {
		s.conn.Close(fmt.Errorf("%w: call %d cannot be read", wire.ErrProtocol, key.Slot))
		return
	}
	s.mu.Lock()
	r.target = s.objects[r.Object]
	if r.New != 0 {
		r.fresh = &object{made: make(chan struct{})}
		r.fresh.life, r.fresh.end = context.WithCancel(context.Background())
		s.objects[r.New] = r.fresh
	}
	if key.Slot == byte(wire.Close) && r.target != nil {
		delete(s.objects, r.Object)
		r.target.end()
	}
	s.mu.Unlock()
	if key.Slot == byte(wire.Keep) { // it must be done before the frame that ends the cut is read
		result, err := serve(r, args)
		go s.reply(key, result, err)
		return
	}
	go func() {
		result, err := serve(r, args)
		if r.fresh != nil {
			close(r.fresh.made)
			if err != nil {
				s.remove(r.New)
			}
		}
		s.reply(key, result, err)
	}()
}

func (s *server) reply(key wire.Key, result any, err error) {
	if key.ID == 0 {
		return
	}
	var message []byte
	if err == nil {
		if message = wire.Encode((*wire.Failure)(nil), result); len(message) > wire.MaxReply {
			err = errors.New("the answer is too long")
		}
	}
	if err != nil {
		message = wire.Encode(wire.NewFailure(err))
	}
	_ = s.conn.Send(context.Background(), key, message) // the init ends with the link
}

func (s *server) remove(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if o := s.objects[id]; o != nil {
		o.end()
		delete(s.objects, id)
	}
}

// keep closes what an earlier server had open, and the checkpoint does not hold.
func (s *server) keep(_ request, ids []uint64) (wire.None, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest := s.objects
	s.objects = map[uint64]*object{}
	for _, id := range ids {
		if o := rest[id]; o != nil {
			s.objects[id] = o
			delete(rest, id)
		}
	}
	for _, o := range rest {
		o.end()
		go func() {
			if k, err := valueOf[*socket](o); err == nil && k.accepted {
				k.reset()
			}
			if o.value != nil {
				_ = o.value.Close() // there is nobody to tell
			}
		}()
	}
	return none, nil
}
