// Package manifest reads plugin.toml: all that the host knows of a plugin
// without compiling it.
package manifest

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/rules"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/tomlfile"
)

// Manifest is a plugin.toml.
type Manifest struct {
	Name        string `toml:"name"`
	Version     string `toml:"version"`
	ABI         int    `toml:"abi"`
	Description string `toml:"description"`
	// OnLoad names a subscription handler that runs each time the module is loaded.
	OnLoad string `toml:"on_load"`
	// OnStop names one that runs before a sandbox in which the plugin was used shuts down.
	OnStop     string      `toml:"on_stop"`
	ErrorBody  ErrorBody   `toml:"error_body"`
	PortErrors *PortErrors `toml:"port_errors"`
	// AlsoUnder lists prefixes, under each of which every route is served too.
	AlsoUnder []string `toml:"also_under"`
	// TokenHeaders lists headers that carry a token on the plugin's routes, as the clients of its API send one.
	TokenHeaders []string `toml:"token_headers"`
	// TokenQuery lists query parameters that do the same.
	TokenQuery []string `toml:"token_query"`
	// Env has the variables that point the plugin's clients at a server, for "sandhost env".
	Env       map[string]string        `toml:"env"`
	Sites     map[string]*Site         `toml:"sites"`
	Grants    config.Grants            `toml:"grants"`
	Config    map[string]rules.Setting `toml:"config"`
	Routes    []*Route                 `toml:"routes"`
	Languages []Language               `toml:"languages"`
	Tools     []*Tool                  `toml:"tools"`
	// Variables names, for a variable of the server's environment, the setting that it gives.
	Variables map[string]string `toml:"variables"`
	// Schemas holds the JSON Schemas that routes' replies share, as "#/schemas/NAME".
	Schemas tomlfile.Table `toml:"schemas"`
	// Filter is nil unless the plugin is one.
	Filter *Filter `toml:"filter"`
}

// Route is an HTTP route that a handler serves.
type Route struct {
	Method string `toml:"method"`
	// Path may have whole segments such as {session_id}.
	Path    string `toml:"path"`
	Handler string `toml:"handler"`
	Summary string `toml:"summary"`
	// Site names the one of [Manifest.Sites] that has the route, if any does.
	Site string `toml:"site"`
	// NoWake fails the request if its sandbox is stopped or paused, and does not keep that awake.
	NoWake    bool       `toml:"passive"`
	Signature *Signature `toml:"signature"`
	// VisitorHeader is a header in which the sandbox's visitor token admits to this route.
	VisitorHeader string `toml:"visitor_header"`
	// Link lets the key of [abi.SandboxLink] admit to this route.
	Link bool `toml:"link"`
	// Headers lists the request headers that the handler is to see. "x-meta-*" is all with that start.
	Headers []string `toml:"headers"`
	// Query lists the fields that a route with a body takes from the query.
	Query     []string `toml:"query"`
	WebSocket bool     `toml:"websocket"`
	// LargeMessages lets a WebSocket's messages have 16 MiB, and not 1.
	LargeMessages bool `toml:"large_messages"`
	// Body is [BodyRaw], [BodyMultipart] or [BodyPrefixed] for one that is streamed, and not JSON.
	Body string `toml:"body"`
	// Base64 names a field of a JSON body that the host decodes and holds, in place of a streamed body.
	Base64 string `toml:"base64"`
	// Audit lists the text fields that the audit log records of each request.
	Audit []string `toml:"audit"`
	// Runs marks the input's text to be run, for filters. On a WebSocket it also marks that of each message.
	Runs Runs `toml:"runs"`
	// Stdin says that what the handler writes to a process is the client's input, whose lines filters are to see.
	Stdin bool `toml:"stdin"`
	// Operator refuses teams and sandboxes.
	Operator bool `toml:"operator"`
	// SandboxField and SnapshotField name the input that says which sandbox or snapshot
	// a request is about, so that it goes to the replica that has it. Dots lead into the body.
	SandboxField  string `toml:"sandbox_field"`
	SnapshotField string `toml:"snapshot_field"`
	// Creates says that a request makes a sandbox, and goes on to another replica if one turns it down.
	Creates bool `toml:"creates"`
	// Input is the JSON Schema of the handler's input.
	Input tomlfile.Table `toml:"input"`
	// Reply is the JSON Schema of the "data" in the usual reply, for /openapi.json.
	Reply tomlfile.Table `toml:"reply"`
	// Responses describes other replies: by status and then by media type, the JSON Schema of the whole body.
	Responses tomlfile.Table `toml:"responses"`
	// Data and Whole are for a route of the host's: a value of the type that it answers with, in the envelope or as it is.
	Data  any `toml:"-"`
	Whole any `toml:"-"`

	schema *rules.Schema
	// marked says that the manifest has written Runs.
	marked bool
}

// Language is a language whose code a handler runs.
type Language struct {
	Name        string   `toml:"name"`
	Aliases     []string `toml:"aliases"`
	Description string   `toml:"description"`
	Handler     string   `toml:"handler"`
	// Family and Runtime name what runs it, as in [abi.RuntimeArgs]. With a
	// Family and no Name, each runtime of the family adds its own language.
	Family  string `toml:"family"`
	Runtime string `toml:"runtime"`
	// Sessions is [abi.Language.Sessions]. The plugin must have both of its routes.
	Sessions string `toml:"sessions"`
	// Close is the path of the DELETE route that ends a session, less its last "/{id}". It defaults to Sessions.
	Close string `toml:"close"`
	// Cells is [abi.Language.Cells].
	Cells bool `toml:"cells"`

	// CloseHandler and CloseField are the handler and the parameter of the route that Close names.
	CloseHandler string `toml:"-"`
	CloseField   string `toml:"-"`
}

var pathPattern = regexp.MustCompile(`^(/([A-Za-z0-9_~:-][A-Za-z0-9._~:-]*|\{[a-z_][a-z0-9_]*\}))+$`)

// Parse reads and checks a manifest. Name is what errors call the file.
func Parse(name string, data []byte) (*Manifest, error) {
	m := &Manifest{}
	file, err := tomlfile.Decode(name, data, m)
	// A newer ABI may well have keys that this version lacks, so it is told first.
	head := struct {
		ABI int `toml:"abi"`
	}{m.ABI}
	if err != nil {
		_, _ = tomlfile.Decode(name, data, &head) // which fails at the other keys
	}
	if head.ABI > abi.Version {
		return nil, fmt.Errorf("%s: the plugin needs ABI %d, and this Sandhost has ABI %d; upgrade Sandhost", name, head.ABI, abi.Version)
	}
	if err != nil {
		return nil, err
	}
	if m.ABI < 1 {
		return nil, file.Errorf([]string{"abi"}, "is required; the current one is %d", abi.Version)
	}
	if err := config.CheckName(m.Name); err != nil {
		return nil, file.Errorf([]string{"name"}, "%w", err)
	}
	if key, err := CheckFolders(m.Grants); err != nil {
		return nil, file.Errorf([]string{"grants", key}, "%w", err)
	}
	for _, grant := range m.Grants.Sandboxes {
		if known := []string{config.ReadSandboxes, config.EnterSandboxes, config.ManageSandboxes}; !slices.Contains(known, grant) {
			return nil, file.Errorf([]string{"grants", "sandboxes"}, "%q is not among %q", grant, known)
		}
	}
	for _, prefix := range m.AlsoUnder {
		if !pathPattern.MatchString(prefix) || strings.Contains(prefix, "{") {
			return nil, file.Errorf([]string{"also_under"}, `%q must be a plain path, such as "/api"`, prefix)
		}
	}
	if !m.ErrorBody.valid() {
		return nil, file.Errorf([]string{"error_body"}, `must be JSON, such as {"error": "{message}"}`)
	}
	for key, setting := range m.Config {
		if _, err := setting.Value(setting.Default); err != nil {
			return nil, file.Errorf([]string{"config", key, "default"}, "%w", err)
		}
	}
	if variable, err := m.checkVariables(); err != nil {
		return nil, file.Errorf([]string{"variables", variable}, "%w", err)
	}
	for _, route := range m.Routes {
		if err := route.prepare(); err != nil {
			return nil, fmt.Errorf("%s: route %s %s: %w", name, route.Method, route.Path, err)
		}
	}
	if err := m.prepareTokenHeaders(); err != nil {
		return nil, file.Errorf([]string{"token_headers"}, "%w", err)
	}
	if err := m.checkTokenQuery(); err != nil {
		return nil, file.Errorf([]string{"token_query"}, "%w", err)
	}
	if err := m.checkEnv(); err != nil {
		return nil, file.Errorf([]string{"env"}, "%w", err)
	}
	if err := m.prepareSites(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for _, tool := range m.Tools {
		if err := tool.prepare(m); err != nil {
			return nil, fmt.Errorf("%s: tool %q: %w", name, tool.Name, err)
		}
	}
	m.markLanguages()
	if err := m.checkFilter(); err != nil {
		return nil, file.Errorf([]string{"filter"}, "%w", err)
	}
	for i := range m.Languages {
		if err := m.Languages[i].prepare(m.Routes); err != nil {
			return nil, fmt.Errorf("%s: language %d: %w", name, i+1, err)
		}
	}
	return m, nil
}

// CheckFolders checks the folders in a set of grants, and names the list at fault.
func CheckFolders(g config.Grants) (key string, err error) {
	for key, folders := range map[string][]string{"read": g.Read, "write": g.Write} {
		for _, folder := range folders {
			first, _, _ := strings.Cut(folder, "/")
			if first != "" && first != "$WORKSPACE" && first != "$HOME" || path.Clean(folder) != folder {
				return key, fmt.Errorf("%q must be a clean absolute path, or start with $WORKSPACE or $HOME", folder)
			}
		}
	}
	return "", nil
}

func (r *Route) prepare() error {
	switch {
	case !slices.Contains([]string{"GET", "POST", "PUT", "PATCH", "DELETE"}, r.Method):
		return errors.New("method must be GET, POST, PUT, PATCH or DELETE")
	case r.Base64 != "" && (r.Body != "" || !r.HasBody()):
		return errors.New("base64 needs a route with a JSON body")
	case !pathPattern.MatchString(r.Path):
		return errors.New(`path must be like "/v1/name/things/{id}"`)
	case r.Handler == "":
		return errors.New("handler is required")
	case r.WebSocket && r.Method != "GET":
		return errors.New("a WebSocket route must be GET")
	case r.LargeMessages && !r.WebSocket:
		return errors.New("large_messages needs a WebSocket route")
	}
	for i, header := range r.Headers {
		if r.Headers[i] = strings.ToLower(header); isCredentialHeader(r.Headers[i]) {
			return fmt.Errorf("plugins may not see the %s header", header)
		} else if strings.Contains(header, "*") && !headerFamily.MatchString(r.Headers[i]) {
			return fmt.Errorf(`%q must be one header, or a family such as "X-Meta-*"`, header)
		}
	}
	if err := r.CompileInput(); err != nil {
		return err
	}
	return errors.Join(r.checkBody(), r.prepareRuns(), r.Signature.check(r), r.checkField("sandbox_field", r.SandboxField), r.checkField("snapshot_field", r.SnapshotField))
}

func (r *Route) checkField(key, field string) error {
	first, _, _ := strings.Cut(field, ".")
	if _, declared := r.schema.Properties[first]; field != "" && !declared && !strings.Contains(r.Path, "{"+field+"}") {
		return fmt.Errorf("%s: %q is not in the path, nor among the input's properties", key, first)
	}
	return nil
}

// CompileInput readies the route for [Route.BuildInput].
func (r *Route) CompileInput() (err error) {
	r.schema, err = compileInput(r.Input)
	return err
}

func (l *Language) prepare(routes []*Route) error {
	if l.Handler == "" {
		return errors.New("handler is required")
	}
	find := func(method, path, action string) (handler, parameter string) {
		pattern := regexp.MustCompile(`^` + regexp.QuoteMeta(path) + `/\{(\w+)\}` + action + `$`)
		for _, r := range routes {
			if match := pattern.FindStringSubmatch(r.Path); path != "" && r.Method == method && match != nil {
				return r.Handler, match[1]
			}
		}
		return "", ""
	}
	l.CloseHandler, l.CloseField = find("DELETE", l.Sessions, "")
	if interrupt, _ := find("POST", l.Sessions, "/interrupt"); l.Sessions != "" && (l.CloseHandler == "" || interrupt == "") {
		return fmt.Errorf("sessions needs the routes DELETE %[1]s/{id} and POST %[1]s/{id}/interrupt", l.Sessions)
	}
	if l.Close != "" {
		if l.CloseHandler, l.CloseField = find("DELETE", l.Close, ""); l.CloseHandler == "" {
			return fmt.Errorf("close needs the route DELETE %s/{id}", l.Close)
		}
	}
	if l.Name == "" && l.Family != "" {
		return nil
	}
	return config.CheckName(l.Name)
}

// Serves reports whether a handler answers one of the plugin's routes or
// languages, and returns its route if it has one.
func (m *Manifest) Serves(handler string) (*Route, bool) {
	for _, route := range m.Routes {
		if route.Handler == handler {
			return route, true
		}
	}
	return nil, slices.ContainsFunc(m.Languages, func(l Language) bool { return l.Handler == handler })
}
