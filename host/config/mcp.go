package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

// OwnMCPServer is the name under /v1/mcp of the plugins' and the host's tools.
const OwnMCPServer = "sandbox"

const (
	maxMCPServers = 64
	// maxMCPName leaves half of a tool's name to the tool.
	maxMCPName = 30
)

// mcpNamePattern allows no "__", which ends the prefix of a server's tools.
var mcpNamePattern = regexp.MustCompile(`^[A-Za-z0-9]+([_-][A-Za-z0-9]+)*$`)

// MCPServer is an [mcp.NAME] table: a program that speaks MCP on stdin and stdout.
type MCPServer struct {
	Command []string          `toml:"command"`
	Env     map[string]string `toml:"env"`
	// Cwd is a path in the sandbox, relative to the workspace.
	Cwd string `toml:"cwd"`
	// Hidden keeps it out of /mcp and of the plain list of servers.
	Hidden bool    `toml:"hidden"`
	Teams  GivenTo `toml:"teams"`
	// StartTime bounds the wait for its list of tools, and CallTime that for a
	// result. Zero stands for the default.
	StartTime Duration `toml:"start_time"`
	CallTime  Duration `toml:"call_time"`
}

// WithDefaults fills in the limits that are not set.
func (s MCPServer) WithDefaults() MCPServer {
	s.StartTime = cmp.Or(s.StartTime, Duration(2*time.Minute)) // npx may have to download it
	s.CallTime = cmp.Or(s.CallTime, Duration(10*time.Minute))
	return s
}

func (c *Config) checkMCP() (err error) {
	if len(c.MCP) > maxMCPServers {
		return c.Errorf([]string{"mcp"}, "has %d servers, and the limit is %d", len(c.MCP), maxMCPServers)
	}
	for _, name := range slices.Sorted(maps.Keys(c.MCP)) {
		s := c.MCP[name].WithDefaults()
		var badName error
		if name == OwnMCPServer {
			badName = fmt.Errorf("%q is the name of the server's own tools; choose another", name)
		} else if len(name) > maxMCPName || !mcpNamePattern.MatchString(name) {
			badName = fmt.Errorf(`%q is not a name: use up to %d letters and digits, with single "-" or "_" between them`, name, maxMCPName)
		}
		err = errors.Join(err, c.firstBroken([]string{"mcp", name},
			rule{"", badName},
			rule{"command", checkCommand(s.Command, `["node", "server.js"]`)},
			rule{"env", CheckEnv(s.Env)},
			rule{"start_time", between(s.StartTime, Duration(10*time.Millisecond), Duration(time.Hour))},
			rule{"call_time", between(s.CallTime, Duration(10*time.Millisecond), Duration(24*time.Hour))},
		))
	}
	return err
}

// resolveMCP makes the path of each program absolute, as that of a runtime's is.
func (c *Config) resolveMCP(dir string) {
	for _, s := range c.MCP {
		if len(s.Command) > 0 && strings.Contains(s.Command[0], "/") {
			s.Command[0] = c.absolute(s.Command[0], dir)
		}
	}
}
