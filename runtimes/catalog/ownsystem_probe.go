package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
)

// locateScript reports a Python's version and where its packages are, or will be once there are any.
const locateScript = `
import sys
sys.path[:] = [p for p in sys.path if p]
import json, site
more = getattr(site, "getsitepackages", list)() + ([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])
print("\n" + json.dumps({
    "prefix": sys.prefix, "path": sys.path + more, "version": "%d.%d.%d" % sys.version_info[:3], "minor": "%d.%d" % sys.version_info[:2],
}))
`

// Prober runs programs in a sandbox to ask about them, and keeps each one's latest answer until its file changes.
type Prober struct {
	// Run returns the stdout of a program that it runs in the sandbox with this PATH.
	Run func(ctx context.Context, argv []string, searchPath string) ([]byte, error)

	mu      sync.Mutex
	answers map[string]answer // by the program's name
}

type answer struct {
	// file is the program's path, size and time of change.
	file, text string
}

// forget drops the answers, and reports whether there were any.
func (p *Prober) forget() bool {
	if p == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	had := len(p.answers) > 0
	p.answers = nil
	return had
}

// ask returns what a program on the sandbox's PATH prints, or "" if it is missing or fails.
func (s ownSystem) ask(ctx context.Context, program string, args ...string) string {
	p := s.Prober
	if p == nil {
		return ""
	}
	name := s.LookPath(program)
	info, err := s.FS.Stat(name)
	if err != nil {
		return ""
	}
	file := fmt.Sprint(name, info.Size(), info.ModTime().UnixNano())
	p.mu.Lock()
	known := p.answers[program]
	p.mu.Unlock()
	if known.file == file {
		return known.text
	}
	stdout, _ := p.Run(ctx, append([]string{name}, args...), s.Path()) // starting the runtime itself says what is wrong
	if ctx.Err() != nil {
		return ""
	}
	text := lastLine(string(stdout[max(0, len(stdout)-maxOutput):]))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.answers == nil {
		p.answers = map[string]answer{}
	}
	p.answers[program] = answer{file, text}
	return text
}

func (s ownSystem) nodeVersion(ctx context.Context) string {
	return dottedNumber.FindString(s.ask(ctx, "node", "--version"))
}

// python describes the sandbox's python3. All is empty if that cannot be asked.
func (s ownSystem) python(ctx context.Context) (in interpreter) {
	if json.Unmarshal([]byte(s.ask(ctx, "python3", "-c", locateScript)), &in) != nil {
		return interpreter{}
	}
	return in
}
