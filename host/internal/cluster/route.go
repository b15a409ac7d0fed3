package cluster

import (
	"bytes"
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

const (
	// replicaHeader says which replica has answered. In a request that names no
	// sandbox or snapshot, it says which one is to.
	replicaHeader = "Sandhost-Replica"
	// maxRefusal is how much is kept of a reply that turns down a new sandbox.
	maxRefusal = 64 << 10
)

// Route implements [httpapi.Replicas].
func (c *Cluster) Route(w http.ResponseWriter, r *http.Request, about httpapi.Subject, here http.Handler) (answered bool, err error) {
	var owner *peer
	ref := fleet.Ref{Team: cmp.Or(principal.FromContext(r.Context()).Team(), about.Team)}
	switch pinned := r.Header.Get(replicaHeader); {
	case about.Sandbox != "" && about.Sandbox != sandbox.DefaultID:
		ref.Kind, ref.Name = fleet.SandboxKind, about.Sandbox
		owner, err = c.locate(r.Context(), ref)
	case pinned != "":
		owner, err = c.pinned(pinned)
	case about.Snapshot != "":
		ref.Kind, ref.Name = fleet.SnapshotKind, about.Snapshot
		owner, err = c.locate(r.Context(), ref)
		// Several replicas may have imported a snapshot under one name.
		if _, marked := ref.Owner(); err == nil && about.Creates && marked < 0 {
			return true, c.offer(w, r, append([]*peer{owner}, slices.DeleteFunc(c.byRoom(), func(p *peer) bool { return p == owner })...), here)
		}
	case about.Creates && about.Sandbox == "":
		return true, c.offer(w, r, c.byRoom(), here)
	}
	if owner == nil {
		return err != nil, err
	}
	_, err = c.relay(w, r, owner, ref, forAPI)
	return true, err
}

func (c *Cluster) pinned(header string) (*peer, error) {
	n, err := strconv.Atoi(header)
	if err != nil || n < 0 || n >= config.MaxReplicas {
		return nil, httpapi.Failure(http.StatusBadRequest, "the %s header must be a replica's number, not %.40q", replicaHeader, header)
	} else if n == c.self {
		return nil, nil
	}
	return c.replica(n)
}

// byRoom returns the replicas in the order in which they are offered a new
// sandbox, with nil for this one. That comes first if it has room, since the
// load balancer has chosen it. Those that were full may have room by now.
func (c *Cluster) byRoom() []*peer {
	room := map[*peer]int{}
	peers := slices.DeleteFunc(c.others(), func(p *peer) bool {
		s, problem := p.state()
		room[p] = s.Room
		return problem != nil || s.Draining
	})
	slices.SortStableFunc(peers, func(a, b *peer) int { return cmp.Compare(room[b], room[a]) })
	if c.status().takesMore() {
		return slices.Insert(peers, 0, nil)
	}
	return append(peers, nil)
}

// offer has one replica after another try a request, until one does not turn it down.
func (c *Cluster) offer(w http.ResponseWriter, r *http.Request, replicas []*peer, here http.Handler) error {
	if r.GetBody == nil && r.ContentLength != 0 { // a streamed body can be read only once
		replicas = replicas[:1]
	}
	var best *attempt
	var failure error
	for _, p := range replicas {
		a, again := &attempt{client: w, header: w.Header().Clone()}, r.WithContext(httpapi.Vouched(r.Context(), principal.FromContext(r.Context())))
		if r.GetBody != nil {
			again.Body, _ = r.GetBody() // it is in memory
		}
		if p == nil {
			here.ServeHTTP(a, again)
		} else if sent, err := c.relay(a, again, p, fleet.Ref{}, forAPI); err != nil && sent {
			return err // it may have made the sandbox
		} else if failure = cmp.Or(failure, err); err != nil {
			continue
		}
		if a.rank == 0 {
			return nil
		} else if best == nil || a.rank > best.rank {
			best = a
		}
	}
	if best == nil {
		return failure
	}
	best.pass()
	_, _ = w.Write(best.body.Bytes()) // the client has gone
	return nil
}

// attempt passes on a reply, unless it is one that another replica might not give.
type attempt struct {
	client http.ResponseWriter
	header http.Header
	status int
	// rank is 0 for a reply that is passed on. Of the others, the highest says the most.
	rank int
	body bytes.Buffer
}

func (a *attempt) Header() http.Header { return a.header }

func (a *attempt) WriteHeader(status int) {
	// A template's snapshot is not found on a replica that lacks it.
	refusals := []int{http.StatusNotFound, http.StatusServiceUnavailable, http.StatusInsufficientStorage, http.StatusTooManyRequests}
	if a.status, a.rank = status, slices.Index(refusals, status)+1; a.rank == 0 {
		a.pass()
	}
}

func (a *attempt) pass() {
	clear(a.client.Header())
	maps.Copy(a.client.Header(), a.header)
	if a.body.Len() == maxRefusal {
		a.client.Header().Del("Content-Length")
	}
	a.client.WriteHeader(a.status)
}

func (a *attempt) Write(p []byte) (int, error) {
	if a.status == 0 {
		a.WriteHeader(http.StatusOK)
	}
	if a.rank == 0 {
		return a.client.Write(p)
	}
	a.body.Write(p[:min(len(p), maxRefusal-a.body.Len())])
	return len(p), nil
}

func (a *attempt) FlushError() error {
	if a.status == 0 || a.rank != 0 {
		return nil
	}
	return http.NewResponseController(a.client).Flush()
}

func (a *attempt) Unwrap() http.ResponseWriter { return a.client }
