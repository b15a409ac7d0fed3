package config

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/host/internal/tomlfile"
	"github.com/sandhost/sandhost/host/internal/writable"
	"github.com/sandhost/sandhost/runtimes"
)

// DefaultFile is read from the current folder if it is there.
const DefaultFile = "sandbox.toml"

// Flags holds the command line. Empty fields are not set.
type Flags struct {
	File, Listen, Workspace, DataDir, Isolation, LogLevel, LogFormat string

	AllowRemoteWithoutAuth bool
}

// Load reads and checks the settings. Levels are the isolation levels that the program
// offers, and environ is the environment, as KEY=value. All paths in the result are absolute.
func Load(levels runtimes.Levels, flags Flags, environ []string) (*Config, error) {
	c := defaults(levels)
	c.Environ, c.flags = environ, flags
	if err := c.readFile(cmp.Or(flags.File, c.Getenv("SANDHOST_CONFIG"))); err != nil {
		return nil, err
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	if err := c.applyEnvironment(); err != nil {
		return nil, err
	}
	if err := c.settleServices(); err != nil {
		return nil, err
	}
	if err := c.applyFlags(flags); err != nil {
		return nil, err
	}
	if c.unexpanded != "" {
		return nil, c.file.ErrorAt(c.unexpanded, fmt.Errorf(`%q: of a path's start only "~/" is expanded; write that or the full path, or put "./" before it`, c.unexpanded))
	}
	// This depends on the isolation, which a flag or a variable may have chosen.
	if err := c.checkUnconfined(); err != nil {
		return nil, err
	}
	if err := c.fillFolders(); err != nil {
		return nil, err
	}
	if err := c.CheckTrust(); err != nil {
		return nil, err
	}
	return &c, nil
}

// Reread loads the settings again, with the same flags and environment. A file
// that was read before must still be there.
func (c *Config) Reread() (*Config, error) {
	flags := c.flags
	flags.File = cmp.Or(c.Path, flags.File)
	next, err := Load(c.levels, flags, c.Environ)
	if err != nil {
		return nil, err
	}
	// The running sandboxes keep their folders, whatever the file now says.
	if err := next.checkPaths(c.ownFolders()); err != nil {
		return nil, err
	}
	return next, nil
}

// Getenv returns a variable of the server's environment.
func (c *Config) Getenv(name string) string {
	for _, entry := range slices.Backward(c.Environ) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func (c *Config) readFile(name string) error {
	path := cmp.Or(name, DefaultFile)
	data, err := os.ReadFile(path)
	if name == "" && errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading the configuration: %w", err)
	}
	if c.file, err = tomlfile.Decode(path, data, c); err != nil {
		return err
	}
	c.Path, c.fileNamed, c.fileSum = c.absolute(path, ""), name != "", fmt.Sprintf("%x", sha256.Sum256(data))
	c.fileHasSecret = c.hasSecret()
	// In a relative path, ".." may lead elsewhere than $PWD suggests.
	if c.realPath = writable.Resolve(path); !filepath.IsAbs(path) {
		here, _ := os.Getwd() // the file was found in it
		c.realPath = writable.Resolve(here + "/" + path)
	}
	dir := filepath.Dir(c.Path)
	for _, folder := range []*string{&c.Server.DataDir, &c.Server.CacheDir, &c.Server.AuditLog, &c.Server.TLSCert, &c.Server.TLSKey, &c.Auth.KeysFile, &c.Auth.ServiceAccountDir, &c.Sandbox.Workspace} {
		*folder = c.absolute(*folder, dir)
	}
	for name, plugin := range c.Plugins {
		plugin.Path = c.absolute(plugin.Path, dir)
		c.Plugins[name] = plugin
	}
	c.resolveMCP(dir)
	c.resolveModules(dir)
	for _, runtime := range c.Runtimes {
		for _, argv := range [][]string{runtime.Command, runtime.Compile} {
			if len(argv) > 0 && strings.Contains(argv[0], "/") && !strings.HasPrefix(argv[0], "{") {
				argv[0] = c.absolute(argv[0], dir)
			}
		}
	}
	return c.resolveSandboxes(dir)
}

// absolute expands "~" and resolves a relative path against dir, or else the
// current folder. The empty path stays empty.
func (c *Config) absolute(path, dir string) string {
	if path == "" {
		return ""
	}
	if home := c.Home(); home != "" && (path == "~" || strings.HasPrefix(path, "~/")) {
		path = home + path[1:]
	} else if path[0] == '~' || path[0] == '$' {
		c.unexpanded = cmp.Or(c.unexpanded, path)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// Home returns the home folder of the server's user, or "" if it has none.
func (c *Config) Home() string {
	if home := c.Getenv("HOME"); home != "" {
		return home
	}
	if u, err := user.Current(); err == nil {
		return u.HomeDir
	}
	return ""
}

func (c *Config) applyEnvironment() error {
	var err error
	if key := c.Getenv("JWT_PUBLIC_KEY"); key != "" {
		if c.Auth.JWTKey, err = parseJWTKey(key); err != nil {
			return fmt.Errorf("JWT_PUBLIC_KEY %w", err)
		}
	} else if c.Auth.JWTPublicKey != "" {
		if c.Auth.JWTKey, err = parseJWTKey(c.Auth.JWTPublicKey); err != nil {
			return c.Errorf([]string{"auth", "jwt_public_key"}, "%w", err)
		}
	}
	if ttl := c.Getenv("TICKET_TTL_SECONDS"); ttl != "" {
		if err := cmp.Or(c.Auth.TicketTTL.UnmarshalTOML(ttl), checkTicketTTL(c.Auth.TicketTTL)); err != nil {
			return fmt.Errorf("TICKET_TTL_SECONDS: %w", err)
		}
	}
	for _, o := range c.overrides(Flags{}) {
		if err := o.apply(o.variable, strings.TrimSpace(c.Getenv(o.variable))); err != nil {
			return err
		}
	}
	c.Auth.JWTAudience = cmp.Or(c.Getenv("SANDHOST_JWT_AUDIENCE"), c.Auth.JWTAudience)
	c.Server.DataDir = cmp.Or(c.absolute(c.Getenv("SANDHOST_DATA_DIR"), ""), c.Server.DataDir)
	c.Server.CacheDir = cmp.Or(c.absolute(c.Getenv("SANDHOST_CACHE_DIR"), ""), c.Server.CacheDir)
	if port := strings.TrimSpace(c.Getenv("SANDBOX_SRV_PORT")); port != "" {
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return fmt.Errorf("SANDBOX_SRV_PORT: %q is not a port number", port)
		}
		host, _, _ := net.SplitHostPort(c.Server.Listen) // checked already
		c.Server.Listen = net.JoinHostPort(host, port)
	}
	c.Sandbox.Workspace = cmp.Or(c.absolute(c.Getenv("WORKSPACE"), ""), c.Sandbox.Workspace)
	c.Sandbox.PythonVersion = cmp.Or(c.Getenv("PYTHON_VERSION"), c.Sandbox.PythonVersion)
	own, aio := c.Getenv("AUTH_TOKEN"), c.Getenv("SANDBOX_API_KEY")
	if own != "" && aio != "" && strings.TrimSpace(own) != strings.TrimSpace(aio) {
		return errors.New("AUTH_TOKEN and SANDBOX_API_KEY are two names of the one token, and they differ; unset one")
	}
	// A token read from a file often ends in a newline, which no header can carry.
	token := cmp.Or(own, aio, c.Auth.Token)
	if c.Auth.Token = strings.TrimSpace(token); token != "" && c.Auth.Token == "" {
		return errors.New("the token (AUTH_TOKEN, SANDBOX_API_KEY or auth.token) is only white space")
	}
	return errors.Join(c.applyKeysEnvironment(), c.applyClusterEnvironment())
}

// override is a setting with a check, which a variable and perhaps a flag can give.
type override struct {
	variable, flag, flagged string
	setting                 *string
	check                   func(string) error
}

func (c *Config) overrides(f Flags) []override {
	return []override{
		{"SANDHOST_LISTEN", "--listen", f.Listen, &c.Server.Listen, checkListen},
		{"SANDHOST_ISOLATION", "--isolation", f.Isolation, &c.Sandbox.Isolation, c.checkIsolation},
		{"SANDHOST_LOG_LEVEL", "--log-level", f.LogLevel, &c.Server.LogLevel, checkLogLevel},
		{"SANDHOST_LOG_FORMAT", "--log-format", f.LogFormat, &c.Server.LogFormat, checkLogFormat},
		{variable: "SANDHOST_PORTS_LISTEN", setting: &c.Ports.Listen, check: checkListen},
	}
}

func (o override) apply(source, value string) error {
	if value == "" {
		return nil
	}
	if err := o.check(value); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	*o.setting = value
	return nil
}

func (c *Config) applyFlags(f Flags) error {
	for _, o := range c.overrides(f) {
		if err := o.apply(o.flag, o.flagged); err != nil {
			return err
		}
	}
	c.Sandbox.Workspace = cmp.Or(c.absolute(f.Workspace, ""), c.Sandbox.Workspace)
	c.Server.DataDir = cmp.Or(c.absolute(f.DataDir, ""), c.Server.DataDir)
	c.Auth.AllowRemoteWithoutAuth = f.AllowRemoteWithoutAuth
	return nil
}

// standard returns our folder in the one that an XDG variable names, or "" if there is no home folder either.
func (c *Config) standard(variable, otherwise string) string {
	if dir := c.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Join(dir, "sandhost")
	}
	return underHome(c.Home(), otherwise)
}

func (c *Config) fillFolders() error {
	if c.Server.DataDir = cmp.Or(c.Server.DataDir, c.standard("XDG_DATA_HOME", defaultData)); c.Server.DataDir == "" {
		return errors.New("there is no home folder to keep data in; pass --data-dir")
	}
	c.Server.CacheDir = cmp.Or(c.Server.CacheDir, c.standard("XDG_CACHE_HOME", ".cache"), filepath.Join(c.Server.DataDir, "cache"))
	c.Sandbox.Workspace = cmp.Or(c.Sandbox.Workspace, filepath.Join(c.Server.DataDir, "workspace"))
	return nil
}
