package manifest

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/sandhost/sandhost/host/internal/tomlfile"
)

// ToolSeparator joins the name of a configured MCP server to those of its
// tools. A plugin's tool may not contain it, so the two kinds never collide.
const ToolSeparator = "__"

// ToolMethod is the method of a [Tool.Route].
const ToolMethod = "TOOL"

// The host's own tools, whose names no plugin may take.
const (
	ToolContext  = "sandbox_get_context"
	ToolPackages = "sandbox_get_packages"
	ToolURL      = "sandbox_get_url"
)

// toolPattern is what both MCP and the common function-calling APIs accept.
var toolPattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Tool is an MCP tool that a handler serves.
type Tool struct {
	Name        string `toml:"name"`
	Description string `toml:"description"`
	Handler     string `toml:"handler"`
	// Audit lists the text fields that the audit log records of each call.
	Audit []string `toml:"audit"`
	// Runs, Stdin and Operator are as in a [Route], and default to those of the route with the same handler.
	Runs     Runs `toml:"runs"`
	Stdin    bool `toml:"stdin"`
	Operator bool `toml:"operator"`
	// Input is the JSON Schema of the handler's input. Without one, it is that
	// of the route with the same handler.
	Input tomlfile.Table `toml:"input"`

	route *Route
}

// Route returns the tool as a route, which checks its arguments and says what
// to audit. Nothing is served at that route's path.
func (t *Tool) Route() *Route { return t.route }

// Schema returns the tool's input schema, which MCP wants to say that it is an object.
func (t *Tool) Schema() map[string]any {
	schema := map[string]any{"type": "object"}
	maps.Copy(schema, t.Input)
	return schema
}

// CompileInput readies the tool for [Tool.Route].
func (t *Tool) CompileInput() error {
	if t.Schema()["type"] != "object" {
		return errors.New(`input must have the type "object"`)
	}
	t.route = &Route{Method: ToolMethod, Path: t.Name, Handler: t.Handler, Audit: t.Audit, Input: t.Input, Runs: t.Runs, Stdin: t.Stdin, Operator: t.Operator}
	return t.route.CompileInput()
}

func (t *Tool) prepare(m *Manifest) error {
	switch {
	case !toolPattern.MatchString(t.Name) || strings.Contains(t.Name, ToolSeparator):
		return fmt.Errorf(`name must be 1 to 64 letters, digits, "-" and "_", without %q`, ToolSeparator)
	case t.Description == "":
		return errors.New("description is required; it is how a model knows what the tool is for")
	case t.Handler == "":
		return errors.New("handler is required")
	}
	route, _ := m.Serves(t.Handler)
	if route != nil {
		if route.WebSocket {
			return fmt.Errorf("the handler %q serves a WebSocket, and a tool needs a whole reply", t.Handler)
		}
		if t.Input == nil {
			t.Input = route.Input
		}
		if t.Audit == nil {
			t.Audit = route.Audit
		}
		t.Stdin, t.Operator = t.Stdin || route.Stdin, t.Operator || m.ForOperators(t.Handler)
	}
	if err := t.CompileInput(); err != nil {
		return err
	}
	if t.Runs == nil && route != nil && len(route.Runs) > 0 {
		t.route.Runs, t.route.marked = route.Runs, route.marked // the tool may leave some of those fields out
		return nil
	}
	return t.route.prepareRuns()
}
