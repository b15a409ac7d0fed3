// Package config holds a server's settings, and reads them from sandbox.toml,
// the environment and flags, each of which beats the one before.
package config

import (
	"cmp"
	"crypto/rsa"
	"runtime"
	"time"

	"github.com/sandhost/sandhost/abi/rules"
	"github.com/sandhost/sandhost/host/internal/tomlfile"
	"github.com/sandhost/sandhost/host/internal/writable"
	"github.com/sandhost/sandhost/runtimes"
)

// Config is all of a server's settings. The keys are described in sandbox.toml.
type Config struct {
	Server    Server               `toml:"server"`
	Auth      Auth                 `toml:"auth"`
	Sandbox   Sandbox              `toml:"sandbox"`
	Sandboxes Sandboxes            `toml:"sandboxes"`
	Templates map[string]Template  `toml:"templates"`
	Teams     map[string]Team      `toml:"teams"`
	Images    Images               `toml:"images"`
	Ports     Ports                `toml:"ports"`
	Virtual   VirtualShell         `toml:"virtual"`
	Cluster   Cluster              `toml:"cluster"`
	Limits    Limits               `toml:"limits"`
	Plugins   map[string]Plugin    `toml:"plugins"`
	Runtimes  map[string]Runtime   `toml:"runtimes"`
	MCP       map[string]MCPServer `toml:"mcp"`
	Services  map[string]Service   `toml:"services"`

	// Path is the file that was read, if any.
	Path string `toml:"-"`
	// Environ is the server's environment, as KEY=value.
	Environ []string `toml:"-"`

	levels runtimes.Levels
	flags  Flags
	file   *tomlfile.File
	// realPath is the file that was read, without symlinks, and fileSum the SHA-256 of what it held.
	realPath, fileSum string
	// fileNamed says that a flag or variable chose the file, and fileHasSecret that a sandbox must never read it.
	fileNamed, fileHasSecret bool
	// recorded holds the workspaces that servers have given to confined sandboxes.
	recorded writable.Set
	// unexpanded is the first path that only a shell could have made sense of.
	unexpanded string
}

// Server is the [server] table.
type Server struct {
	Listen    string `toml:"listen"`
	DataDir   string `toml:"data_dir"`
	CacheDir  string `toml:"cache_dir"`
	LogLevel  string `toml:"log_level"`
	LogFormat string `toml:"log_format"`
	AuditLog  string `toml:"audit_log"`
	TLSCert   string `toml:"tls_cert"`
	TLSKey    string `toml:"tls_key"`
	// StoreTimelines keeps each sandbox's timeline in a file, so that it outlasts a stop.
	StoreTimelines bool `toml:"store_timelines"`
}

// Auth is the [auth] table.
type Auth struct {
	Token             string   `toml:"token"`
	JWTPublicKey      string   `toml:"jwt_public_key"`
	JWTIssuer         string   `toml:"jwt_issuer"`
	JWTAudience       string   `toml:"jwt_audience"`
	JWTTeamClaim      string   `toml:"jwt_team_claim"`
	KeysFile          string   `toml:"keys_file"`
	KeysSecret        string   `toml:"keys_secret"`
	ServiceAccountDir string   `toml:"service_account_dir"`
	TicketTTL         Duration `toml:"ticket_ttl"`
	AllowedHosts      []string `toml:"allowed_hosts"`
	AllowedOrigins    []string `toml:"allowed_origins"`
	// AllowRemoteWithoutAuth is a flag, not a key, so that no copied file sets it.
	AllowRemoteWithoutAuth bool `toml:"-"`
	// JWTKey is JWTPublicKey, parsed.
	JWTKey *rsa.PublicKey `toml:"-"`
}

// Enabled reports whether requests need a credential.
func (a Auth) Enabled() bool { return a.Token != "" || a.JWTKey != nil }

// Limits is the [limits] table. The server fits those that are zero by default to the machine.
type Limits struct {
	RequestBody       Size     `toml:"request_body"`
	RequestMemory     Size     `toml:"request_memory"`
	Connections       int      `toml:"connections"`
	HeaderTime        Duration `toml:"header_time"`
	BodyTime          Duration `toml:"body_time"`
	Upload            Size     `toml:"upload"`
	Processes         int      `toml:"processes"`
	KillGrace         Duration `toml:"kill_grace"`
	StopTime          Duration `toml:"stop_time"`
	OutputMemory      Size     `toml:"output_memory"`
	OutputMemoryTotal Size     `toml:"output_memory_total"`
	OutputDisk        Size     `toml:"output_disk"`
	OutputDiskTotal   Size     `toml:"output_disk_total"`
}

// Plugin is a [plugins.NAME] table.
type Plugin struct {
	Enabled *bool  `toml:"enabled"`
	Path    string `toml:"path"`
	SHA256  string `toml:"sha256"`
	Preload bool   `toml:"preload"`
	Trace   bool   `toml:"trace"`
	// Grants narrows the manifest's: a list that is present replaces the
	// manifest's list, and may not go beyond it.
	Grants Grants       `toml:"grants"`
	Limits PluginLimits `toml:"limits"`
	// Config sets the keys that the manifest declares.
	Config tomlfile.Table `toml:"config"`
}

// Grants lists what a plugin may do. All else is denied.
type Grants = rules.Grants

// What a plugin may do with named sandboxes and snapshots.
const (
	ReadSandboxes   = rules.ReadSandboxes
	EnterSandboxes  = rules.EnterSandboxes
	ManageSandboxes = rules.ManageSandboxes
)

// PluginLimits is a [plugins.NAME.limits] table. Zero stands for the default.
type PluginLimits struct {
	Memory    Size     `toml:"memory"`
	Time      Duration `toml:"time"`
	Store     Size     `toml:"store"`
	Instances int      `toml:"instances"`
	Requests  int      `toml:"requests"`
}

// WithDefaults fills in the limits that are not set.
func (l PluginLimits) WithDefaults() PluginLimits {
	return PluginLimits{
		Memory:    cmp.Or(l.Memory, 512<<20),
		Time:      cmp.Or(l.Time, Duration(10*time.Second)),
		Store:     cmp.Or(l.Store, 64<<20),
		Instances: cmp.Or(l.Instances, min(runtime.GOMAXPROCS(0), 4)),
		Requests:  cmp.Or(l.Requests, 10_000),
	}
}

// Runtime is a [runtimes.NAME] table.
type Runtime struct {
	Command     []string          `toml:"command"`
	Compile     []string          `toml:"compile"`
	REPL        string            `toml:"repl"`
	Extension   string            `toml:"extension"`
	Aliases     []string          `toml:"aliases"`
	Description string            `toml:"description"`
	Env         map[string]string `toml:"env"`
	// Family makes it another "node", "python", "bash" or "kernel" instead of
	// a language of its own.
	Family   string `toml:"family"`
	Language string `toml:"language"`
	// Teams is as it is written. See [Runtime.GivenTo].
	Teams GivenTo `toml:"teams"`
}

// defaults returns the settings that do not depend on the machine.
func defaults(levels runtimes.Levels) Config {
	return Config{
		levels:    levels,
		Server:    Server{Listen: "127.0.0.1:8080", LogLevel: "info", LogFormat: "text", StoreTimelines: true},
		Auth:      Auth{TicketTTL: Duration(30 * time.Second), ServiceAccountDir: defaultServiceAccount},
		Sandbox:   Sandbox{Isolation: levels.Default().Name, UseCgroup: true, HostID: 65530, FirstID: runtimes.DefaultFirstID},
		Sandboxes: Sandboxes{Max: 10_000, MaxRunning: 1000, MaxSnapshots: 1000, MaxSuspension: Duration(24 * time.Hour)},
		Images:    defaultImages(),
		Ports:     defaultPorts(),
		Cluster:   Cluster{LostAfter: Duration(10 * time.Second)},
		Limits: Limits{
			RequestBody: 16 << 20, Upload: 16 << 30, Processes: 2048, KillGrace: Duration(2 * time.Second), StopTime: Duration(time.Minute),
			HeaderTime: Duration(30 * time.Second), BodyTime: Duration(2 * time.Minute),
			OutputMemory: 128 << 10, OutputDisk: 64 << 20, OutputDiskTotal: 4 << 30,
		},
	}
}

// Errorf returns an error about a key, with its file and line where it has them.
func (c *Config) Errorf(key []string, format string, args ...any) error {
	return c.file.Errorf(key, format, args...)
}
