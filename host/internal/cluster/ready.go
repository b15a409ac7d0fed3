package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// lookEvery is how often a server that is leaving looks whether its work has ended.
const lookEvery = 100 * time.Millisecond

// drainingLocked reports whether this server refuses new sandboxes. c.mu must be held.
func (c *Cluster) drainingLocked() bool {
	return c.drained || c.leaving || slices.Contains(c.settings.Draining, c.self)
}

func (c *Cluster) status() status {
	c.mu.Lock()
	defer c.mu.Unlock()
	return status{Boot: c.began.UnixNano(), Taken: time.Since(c.began), Room: c.fleet.Room(), Draining: c.drainingLocked()}
}

// announceLocked puts a change in force, and tells the others without waiting for their turn. c.mu must be held.
func (c *Cluster) announceLocked() {
	c.fleet.Drain(c.drainingLocked())
	for _, p := range c.peers {
		p.wake()
	}
}

// Drain has this server take no new sandboxes, or take them again. It reports
// whether it is draining now, which a signal or the configuration may also ask for.
func (c *Cluster) Drain(on bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.drained == on {
		return c.drainingLocked()
	}
	c.drained = on
	c.log.Info("the operator has set whether the server drains", "draining", on)
	c.announceLocked()
	return c.drainingLocked()
}

// Leave drains this server for good, and returns when it may shut down: after
// the time that a load balancer needs to notice, and once its work has ended or is out of time.
func (c *Cluster) Leave() {
	c.mu.Lock()
	c.leaving = true
	c.announceLocked()
	delay, limit := time.Duration(c.settings.DrainDelay), time.Duration(c.settings.DrainTimeout)
	c.mu.Unlock()
	if delay == 0 && limit == 0 {
		return
	}
	c.log.Info("draining before the shutdown; a second signal ends the server at once", "at_least", delay, "at_most", max(delay, limit))
	ctx, cancel := context.WithTimeout(c.running, max(delay, limit))
	defer cancel()
	for wait := delay; ; wait = lookEvery {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		if c.relayed.Load() == 0 && !c.fleet.Busy() {
			return
		}
	}
}

// The states of a replica.
const (
	stateReady       = "ready"
	stateFull        = "full"
	stateDraining    = "draining"
	stateUnreachable = "unreachable"
)

func (s status) state() string {
	switch {
	case s.Draining:
		return stateDraining
	case s.Room == 0:
		return stateFull
	}
	return stateReady
}

func (c *Cluster) ready(call *httpapi.Call) error {
	hasRoom := func(p *peer) bool {
		s, problem := p.state()
		return problem == nil && s.takesMore()
	}
	state := c.status().state()
	switch {
	case state == stateDraining:
		return unavailable("the server is draining; it serves the sandboxes that it has, and takes no more")
	case c.self >= 0 && !c.introduced.Load():
		return unavailable("the server is starting; it has not yet called on the other replicas")
	// If the last replica with room said so too, a load balancer would have no way left to any sandbox.
	case state == stateFull && (c.self < 0 || slices.ContainsFunc(c.others(), hasRoom)):
		if c.fleet.DiskFull() {
			return unavailable("the server's disk is full, so output is cut short and files cannot be written; free some space in its data directory")
		}
		return unavailable("the server is full, by sandboxes.max or sandboxes.max_running; it serves the sandboxes that it has")
	}
	answer := readiness{Status: state}
	if state == stateFull && c.fleet.DiskFull() {
		answer.Cause = "the server's disk is full"
	}
	return call.Data(answer)
}

type readiness struct {
	Status string `json:"status"`
	Cause  string `json:"cause,omitempty"`
}

// replicaView is a replica as this one last saw it.
type replicaView struct {
	Replica int    `json:"replica"`
	Address string `json:"address"`
	Status  string `json:"status"`
	// Room is how many more sandboxes its limits allow.
	Room  int    `json:"room"`
	Error string `json:"error,omitempty"`
}

type replicaList struct {
	Replica  *int          `json:"replica"`
	Replicas []replicaView `json:"replicas"`
}

func (c *Cluster) describe(call *httpapi.Call) error {
	var out replicaList
	if out.Replicas = []replicaView{}; c.self < 0 {
		return call.Data(out)
	}
	own := c.status()
	c.mu.Lock()
	out.Replica, out.Replicas = &c.self, []replicaView{{Replica: c.self, Address: c.settings.Address(c.self), Status: own.state(), Room: own.Room}}
	c.mu.Unlock()
	for _, p := range c.others() {
		s, problem := p.state()
		view := replicaView{Replica: p.number, Address: p.address, Status: s.state(), Room: s.Room}
		if problem != nil {
			view.Status, view.Room, view.Error = stateUnreachable, 0, problem.Error()
		} else if _, known := p.had(fleet.Ref{}); !known {
			view.Status, view.Error = stateUnreachable, "it has not answered yet"
		}
		out.Replicas = append(out.Replicas, view)
	}
	slices.SortFunc(out.Replicas, func(a, b replicaView) int { return a.Replica - b.Replica })
	return call.Data(out)
}

// Routes returns the readiness check, and the route that describes the replicas.
func Routes() []*httpapi.Route[*Cluster] {
	return []*httpapi.Route[*Cluster]{
		{Route: httpapi.Get("/readyz", "Say whether the server takes new sandboxes. It needs no token.").WithData(readiness{}), Public: true, Serve: (*Cluster).ready},
		{Route: manifest.Route{Method: "HEAD", Path: "/readyz"}, Public: true, Serve: (*Cluster).ready},
		{Route: httpapi.Get("/v1/cluster", "List the replicas, as the one that answers last saw them.").WithData(replicaList{}), Server: true, Serve: (*Cluster).describe},
	}
}
