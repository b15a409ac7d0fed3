package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// serverGroup is where the server moves to, since a version 2 group can hand
// controllers down only while no process is in it.
const serverGroup = "server"

// Server is the groups below which a server keeps those of its sandboxes.
type Server struct {
	// Lacks says, for each controller that cannot be used, why.
	Lacks map[string]error

	unified *Claim            // nil without version 2
	legacy  map[string]*Claim // by controller
	vacated string            // the group that the server left for serverGroup, or ""
	hasPids bool              // the pids controller is handed down, for [Sandbox.Display] and [Sandbox.LimitProcesses]
}

// Open claims what this machine offers, or nothing if use is false.
func Open(use bool) *Server {
	s := &Server{Lacks: map[string]error{}, legacy: map[string]*Claim{}}
	own, noUnified := Own(""), errors.New("sandbox.use_cgroup is off")
	if use {
		if s.unified, noUnified = NewClaim(own); noUnified == nil && !s.unified.CanClone() {
			s.unified.Close()
			s.unified, noUnified = nil, errors.New("no process can be started in a new cgroup")
		}
	}
	for _, controller := range []string{Memory, CPU} {
		err := noUnified
		if parent := Own(controller); use && parent != "" {
			var claim *Claim
			if claim, err = NewClaim(parent); err == nil {
				s.legacy[controller] = claim
			}
		} else if s.unified != nil {
			err = s.handDown(own, controller)
		}
		if err != nil {
			s.Lacks[controller] = err
		}
	}
	if s.Lacks[Memory] == nil && s.legacy[Memory] == nil {
		s.hasPids = s.handDown(own, "pids") == nil
	}
	return s
}

// handDown makes a version 2 controller available to the sandboxes' groups.
func (s *Server) handDown(own, controller string) error {
	if !slices.Contains(words(own, "cgroup.controllers"), controller) {
		return fmt.Errorf("the cgroup %s has no %s controller", own, controller)
	}
	// The kernel would accept "+cpu" in a group that holds processes, and make it
	// a threaded group, below which nothing can start. So the server leaves first.
	if !isTop(own) && s.vacated == "" {
		if !isAloneIn(own) {
			return fmt.Errorf("the server shares the cgroup %s with other processes", own)
		}
		leaf := filepath.Join(own, serverGroup)
		if err := os.MkdirAll(leaf, 0o755); err != nil {
			return err
		}
		if err := Set(leaf, "cgroup.procs", "0"); err != nil {
			return err
		}
		s.vacated = own
	}
	if err := Set(own, "cgroup.subtree_control", "+"+controller); err != nil {
		return err
	}
	return Set(s.unified.Path, "cgroup.subtree_control", "+"+controller)
}

// Unified reports whether there is a version 2 group, which can follow and freeze processes.
func (s *Server) Unified() bool { return s.unified != nil }

// Close removes all of the server's groups, and leaves the group in which it started as it was.
func (s *Server) Close() {
	if s.unified != nil {
		s.unified.Close()
	}
	for _, claim := range s.legacy {
		claim.Close()
	}
	if s.vacated == "" {
		return
	}
	// A failure leaves an empty group, which whoever made the parent removes with it.
	for _, controller := range words(s.vacated, "cgroup.subtree_control") {
		_ = Set(s.vacated, "cgroup.subtree_control", "-"+controller)
	}
	_ = Set(s.vacated, "cgroup.procs", "0")
	_ = os.Remove(filepath.Join(s.vacated, serverGroup))
}

// words returns the fields of a group's file, or none if it cannot be read.
func words(group, name string) []string {
	data, _ := os.ReadFile(filepath.Join(group, name))
	return strings.Fields(string(data))
}

// isTop reports whether a group is the machine's root group, which may both hold
// processes and hand controllers down. A container's root group is an ordinary one.
func isTop(group string) bool { return len(words(group, "cgroup.type")) == 0 }

func isAloneIn(group string) bool {
	return slices.Equal(words(group, "cgroup.procs"), []string{strconv.Itoa(os.Getpid())})
}
