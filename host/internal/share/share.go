// Package share divides what sandboxes have in common, such as memory or
// connections, so that none of them can take it all.
//
// An owner may hold three quarters of what the others have left. That needs no
// count of the owners and reserves nothing for idle ones, yet there is always
// room for a newcomer, and busy owners tend to equal parts.
package share

import (
	"context"
	"sync"
	"time"

	"github.com/sandhost/sandhost/host/internal/notify"
)

// Pool is an amount to be shared. A nil Pool has no limit.
type Pool struct {
	size, each int64
	freed      notify.Signal

	mu   sync.Mutex
	used int64
	held map[string]int64
}

// New returns a pool of that size.
func New(size int64) *Pool { return &Pool{size: size, each: size, held: map[string]int64{}} }

// Each returns a pool for a limit that is stated for one owner. All together may hold twice as much.
func Each(limit int64) *Pool { return &Pool{size: 2 * limit, each: limit, held: map[string]int64{}} }

// Size returns the most that all owners may hold.
func (p *Pool) Size() int64 { return p.size }

// Used returns what they hold.
func (p *Pool) Used() int64 {
	if p == nil {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used
}

// For returns an owner's account. It costs nothing while it is empty.
func (p *Pool) For(owner string) Account { return Account{p, owner} }

// Account is one owner's part of a pool. The zero Account has no limit.
type Account struct {
	pool  *Pool
	owner string
}

// Take adds n to the account, if that is within its share.
func (a Account) Take(n int64) bool {
	p := a.pool
	if p == nil || n == 0 {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	held := p.held[a.owner]
	if left := p.size - (p.used - held); held+n > min(p.each, left-left/4) {
		return false
	}
	p.held[a.owner], p.used = held+n, p.used+n
	return true
}

// Await is [Account.Take], but waits for room until patience or ctx ends.
func (a Account) Await(ctx context.Context, n int64, patience time.Duration) bool {
	if a.Take(n) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	wake := make(chan struct{}, 1)
	a.pool.freed.Watch(wake)
	defer a.pool.freed.Unwatch(wake)
	for !a.Take(n) {
		select {
		case <-wake:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// Force adds n whatever the share, for what cannot be refused.
func (a Account) Force(n int64) {
	p := a.pool
	if p == nil || n == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used += n
	if p.held[a.owner] += n; p.held[a.owner] == 0 {
		delete(p.held, a.owner)
	}
}

// Give returns n to the pool.
func (a Account) Give(n int64) {
	if a.pool != nil && n != 0 {
		a.Force(-n)
		a.pool.freed.Notify()
	}
}
