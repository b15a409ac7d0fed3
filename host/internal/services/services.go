// Package services runs the [services] of sandbox.toml: each in every sandbox
// that uses it, from that first use until the sandbox stops.
package services

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/ports"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/tracing"
)

// Manager holds the services of all sandboxes. It is safe for concurrent use.
type Manager struct {
	broker *broker.Broker
	log    *slog.Logger

	mu      sync.Mutex
	entries map[string]config.Service
	// runs has the latest run of each service that has had one.
	runs map[*sandbox.Sandbox]map[string]*run
}

// New returns a manager, and starts nothing.
func New(b *broker.Broker, log *slog.Logger, entries map[string]config.Service) *Manager {
	return &Manager{broker: b, log: log, entries: entries, runs: map[*sandbox.Sandbox]map[string]*run{}}
}

// Same reports whether a service keeps running when one entry replaces the other.
func Same(a, b config.Service) bool { return reflect.DeepEqual(a, b) }

// Configure puts new entries in force. A service that runs is restarted if its
// entry has changed, and stopped if that has gone.
func (m *Manager) Configure(entries map[string]config.Service) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.entries = entries
	for sb, runs := range m.runs {
		for name, r := range runs {
			if entry, stays := entries[name]; !stays || !Same(entry, r.entry) {
				active := r.active()
				if r.stop(); stays && active && entry.Teams.Has(sb.Team) {
					m.begin(sb, name, nil)
				}
			}
		}
	}
}

// End returns when the services of a sandbox that is stopping have gone.
func (m *Manager) End(sb *sandbox.Sandbox) {
	m.mu.Lock()
	runs := m.runs[sb]
	delete(m.runs, sb)
	m.mu.Unlock()
	for _, r := range runs {
		r.stop()
	}
	for _, r := range runs {
		<-r.done
	}
}

// names returns the services that a sandbox's team has been given. It needs m.mu.
func (m *Manager) names(sb *sandbox.Sandbox) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.entries)), func(name string) bool { return !m.entries[name].Teams.Has(sb.Team) })
}

// check says why a sandbox has no such service. It needs m.mu.
func (m *Manager) check(sb *sandbox.Sandbox, name string) error {
	if entry, ok := m.entries[name]; !ok || !entry.Teams.Has(sb.Team) {
		return abi.Errorf(abi.CodeNotFound, "there is no service %.64q in sandbox.toml; the services are [%s]", name, strings.Join(m.names(sb), ", "))
	}
	return sb.CheckPorts()
}

// begin needs m.mu.
func (m *Manager) begin(sb *sandbox.Sandbox, name string, span *tracing.Span) *run {
	r := m.newRun(sb, name, m.entries[name])
	r.span = span
	m.launch(r)
	return r
}

// launch needs m.mu.
func (m *Manager) launch(r *run) {
	if m.runs[r.sandbox] == nil {
		m.runs[r.sandbox] = map[string]*run{}
	}
	go r.supervise(m.runs[r.sandbox][r.name])
	m.runs[r.sandbox][r.name] = r
}

// use returns the run that a request waits for. Only one that insists starts a service that has been given up on.
func (m *Manager) use(ctx context.Context, sb *sandbox.Sandbox, name string, insist bool) (*run, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.check(sb, name); err != nil {
		return nil, err
	} else if sb.Stopped.Load() {
		return nil, sandbox.ErrStopped
	}
	if r := m.runs[sb][name]; r != nil && (r.active() || !insist && r.resting()) {
		return r, nil
	}
	return m.begin(sb, name, principal.FromContext(ctx).Span), nil
}

// Reach returns a service once it listens, and starts it if need be.
func (m *Manager) Reach(ctx context.Context, sb *sandbox.Sandbox, name string) (ports.Backend, error) {
	r, err := m.use(ctx, sb, name, false)
	if err == nil {
		err = r.await(ctx)
	}
	if err != nil {
		return ports.Backend{}, err
	}
	header := http.Header{}
	for name, value := range r.entry.Headers {
		header.Set(name, r.fill(value))
	}
	return ports.Backend{Port: uint16(r.entry.Port), Header: header}, nil
}

// Start is [Manager.Reach] for a caller who asks for a start in as many words.
func (m *Manager) Start(ctx context.Context, sb *sandbox.Sandbox, name string) error {
	r, err := m.use(ctx, sb, name, true)
	if err != nil {
		return err
	}
	return r.await(ctx)
}

// Stop returns when a service has gone. Its next use starts it again.
func (m *Manager) Stop(sb *sandbox.Sandbox, name string) error {
	m.mu.Lock()
	r, err := m.runs[sb][name], m.check(sb, name)
	m.mu.Unlock()
	if err == nil && r != nil {
		r.stop()
		<-r.done
	}
	return err
}

// Status describes a service in one sandbox.
type Status struct {
	Name  string `json:"name"`
	Port  int    `json:"port"`
	State State  `json:"state"`
	// Restarts counts those since it was last started by a request.
	Restarts int `json:"restarts"`
	// Error says why it has failed, or last ended.
	Error string `json:"error,omitempty"`
	// Output is the end of its stdout and stderr.
	Output string `json:"output,omitempty"`
}

// Status describes a service, with its output.
func (m *Manager) Status(sb *sandbox.Sandbox, name string) (Status, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.status(sb, name)
	if r := m.runs[sb][name]; r != nil {
		s.Output = r.output.String()
	}
	return s, m.check(sb, name)
}

// List describes the services that a sandbox can have.
func (m *Manager) List(sb *sandbox.Sandbox) (list []Status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range m.names(sb) {
		if sb.CheckPorts() == nil {
			list = append(list, m.status(sb, name))
		}
	}
	return list
}

// status needs m.mu.
func (m *Manager) status(sb *sandbox.Sandbox, name string) Status {
	s := Status{Name: name, Port: m.entries[name].Port, State: Stopped}
	if r := m.runs[sb][name]; r != nil {
		now := r.look()
		if s.State, s.Restarts = now.state, now.restarts; now.failure != nil {
			s.Error = now.failure.Error()
		}
	}
	return s
}
