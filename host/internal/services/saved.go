package services

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/supervise"
	"github.com/sandhost/sandhost/runtimes"
)

// savedFile, in a sandbox's saved memory, has the services that were up, by name. It has that memory's version.
const savedFile = "services.json"

type savedService struct {
	Process runtimes.ID `json:"process"`
	Secret  string      `json:"secret"`
	// Entry is the digest of its entry in sandbox.toml.
	Entry string `json:"entry"`
}

func digest(entry config.Service) string {
	text, _ := json.Marshal(entry) // cannot fail
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// Save notes in a folder which services are up in a sandbox whose machine is held.
func (m *Manager) Save(sb *sandbox.Sandbox, dir string) error {
	saved := map[string]savedService{}
	m.mu.Lock()
	for name, r := range m.runs[sb] {
		if a := r.activity.Load(); a != nil && r.active() {
			saved[name] = savedService{a.id, r.secret, digest(r.entry)}
		}
	}
	m.mu.Unlock()
	text, _ := json.Marshal(saved) // cannot fail
	return os.WriteFile(filepath.Join(dir, savedFile), text, 0o600)
}

// Restore takes back, from a restored machine, the services that [Manager.Save] noted.
// It leaves one whose entry has changed since, which its next use starts anew.
func (m *Manager) Restore(sb *sandbox.Sandbox, dir string) error {
	var saved map[string]savedService
	text, err := os.ReadFile(filepath.Join(dir, savedFile))
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err != nil {
		return fmt.Errorf("%w: the file of its services is missing or damaged", runtimes.ErrCannotRestore)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, was := range saved {
		if m.check(sb, name) != nil || digest(m.entries[name]) != was.Entry {
			continue
		}
		r := m.newRun(sb, name, m.entries[name])
		r.secret, r.restoredOutput = was.Secret, &supervise.Tail{Lines: quotedLines}
		if r.restored, err = supervise.Take(m.broker, sb, was.Process, r.stream(r.restoredOutput), r.stream(r.restoredOutput)); err == nil {
			m.launch(r)
		}
	}
	return nil
}
