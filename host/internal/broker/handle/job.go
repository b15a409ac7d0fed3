package handle

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
)

// A session keeps its latest keptJobs jobs when they have ended, and up
// to recentJobs of those that ended within recentTime.
const (
	keptJobs   = 64
	recentJobs = 512
	recentTime = 10 * time.Minute
)

// AddJob is [Scope.Add] for a job. It calls bind under the scope's lock, before anyone
// can find the job, with the job's handle and a function that gives the job a log to own.
func (s *Scope) AddJob(owner *Node, job Job, bind func(self abi.Handle, addLog func(*bytelog.Log) abi.Handle)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkRoomLocked(owner); err != nil {
		return err
	}
	n := s.attachLocked(owner, job)
	bind(n.Handle, func(log *bytelog.Log) abi.Handle { return s.attachLocked(n, Log{log}).Handle })
	if session := owner.Session(); session != nil {
		session.spawned++
		session.dropOldJobsLocked()
	}
	return nil
}

// dropOldJobsLocked frees the ended jobs that the session need not keep. The scope's lock must be held.
func (v *Session) dropOldJobsLocked() {
	if v.spawned <= keptJobs {
		return
	}
	nodes := v.node.ownJobsLocked()
	for i, n := range nodes[:max(0, len(nodes)-keptJobs)] {
		job := n.Resource.(Job)
		endedAt, finished := job.Finished()
		recent := len(nodes)-i <= recentJobs && time.Since(endedAt) < recentTime
		if finished && !recent && !job.Working() {
			v.scope.closeLocked(n)
		}
	}
}

// Jobs returns the jobs that an owner has directly below it, oldest first.
func (s *Scope) Jobs(owner *Node) []Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return jobsOf(owner.ownJobsLocked())
}

// ownJobsLocked returns the children that are jobs, oldest first. The scope's lock must be held.
func (n *Node) ownJobsLocked() (nodes []*Node) {
	for child := range n.children {
		if _, ok := child.Resource.(Job); ok {
			nodes = append(nodes, child)
		}
	}
	return oldestFirst(nodes)
}

// allJobsLocked returns the jobs at any depth below n, but not those of a session
// below it. A job may be owned by a task, a lock or another job. The scope's lock must be held.
func (n *Node) allJobsLocked() (nodes []*Node) {
	for child := range n.children {
		if _, ok := child.Resource.(Job); ok {
			nodes = append(nodes, child)
		}
		if child.Session() == nil {
			nodes = append(nodes, child.allJobsLocked()...)
		}
	}
	return nodes
}

func oldestFirst(nodes []*Node) []*Node {
	slices.SortFunc(nodes, func(a, b *Node) int { return cmp.Compare(a.order, b.order) })
	return nodes
}

func jobsOf(nodes []*Node) []Job {
	jobs := make([]Job, len(nodes))
	for i, n := range nodes {
		jobs[i] = n.Resource.(Job)
	}
	return jobs
}

// Group is a session with its jobs, or one job that belongs to no session.
type Group struct {
	Handle abi.Handle
	// Order is greater for a newer group, in any scope.
	Order uint64
	// Session is nil for a lone job.
	Session *SessionView
	// Jobs is oldest first.
	Jobs []Job
}

// SessionView describes a session. One with an empty Kind is visible in the API; the others are internal to the plugin.
type SessionView struct {
	Kind, Name        string
	CreatedAt, UsedAt time.Time
	InUse             bool
}

// Groups returns every session and job of the scope. Looking is not use: it delays no expiry or eviction.
func (s *Scope) Groups() (groups []Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.sessions {
		view := &SessionView{Kind: v.kind, Name: v.name, CreatedAt: v.createdAt, UsedAt: v.usedAt, InUse: v.users > 0}
		groups = append(groups, Group{Handle: v.node.Handle, Order: v.node.order, Session: view, Jobs: jobsOf(oldestFirst(v.node.allJobsLocked()))})
	}
	for _, n := range s.root.allJobsLocked() {
		groups = append(groups, Group{Handle: n.Handle, Order: n.order, Jobs: []Job{n.Resource.(Job)}})
	}
	return groups
}

// Working reports whether a job is working, or the plugin has declared work that is not over.
func (s *Scope) Working() bool {
	// Asking a job takes system calls, so that is done unlocked.
	groups := s.Groups()
	s.mu.Lock()
	declared := s.work > 0
	s.mu.Unlock()
	return declared || slices.ContainsFunc(groups, func(g Group) bool { return slices.ContainsFunc(g.Jobs, Job.Working) })
}

// markWorkLocked has a new node count as work until it closes. s.mu must be held.
func (s *Scope) markWorkLocked(n *Node) {
	n.work = true
	s.work++
}
