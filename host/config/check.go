package config

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
)

var namePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._+-]{0,63}$`)

// CheckName checks the name of a plugin, runtime or language.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%q is not a name: use up to 64 lower-case letters, digits and . _ + -", name)
	}
	return nil
}

func oneOf(value string, choices ...string) error {
	if !slices.Contains(choices, value) {
		return fmt.Errorf("%q is not one of %s", value, strings.Join(choices, ", "))
	}
	return nil
}

// Choices returns the values that a flag takes, or nil if they are not a list.
func Choices(flag string) []string {
	return map[string][]string{
		"log-level": {"debug", "info", "warn", "error"}, "log-format": {"text", "json"},
	}[flag]
}

func checkLogLevel(level string) error   { return oneOf(level, Choices("log-level")...) }
func checkLogFormat(format string) error { return oneOf(format, Choices("log-format")...) }

func checkListen(address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf(`%q is not HOST:PORT, such as "127.0.0.1:8080"`, address)
	}
	return nil
}

func checkOrigins(origins []string) error {
	for _, origin := range origins {
		if u, err := url.Parse(origin); err != nil || u.Scheme == "" || u.Host == "" || strings.Trim(u.Path, "/") != "" {
			return fmt.Errorf(`%q is not an origin, such as "https://app.example.com"`, origin)
		}
	}
	return nil
}

func checkTicketTTL(ttl Duration) error {
	return between(ttl, Duration(time.Second), Duration(24*time.Hour))
}

func checkTLS(s Server) error {
	if (s.TLSCert == "") != (s.TLSKey == "") {
		return errors.New("tls_cert and tls_key must be set together")
	}
	return nil
}

func checkCommand(argv []string, example string) error {
	if len(argv) == 0 || argv[0] == "" {
		return errors.New("is required, such as " + example)
	}
	return nil
}

func isSHA256(text string) bool {
	sum, err := hex.DecodeString(text)
	return err == nil && len(sum) == 32
}

// CheckEnv checks environment variables.
func CheckEnv(env map[string]string) error {
	for name, value := range env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return fmt.Errorf("%q cannot be set as an environment variable", name)
		}
	}
	return nil
}

func between[T ~int | ~int64 | ~float64](value, low, high T) error {
	if inRange := value >= low && value <= high; !inRange {
		return fmt.Errorf("must be between %v and %v, not %v", low, high, value)
	}
	return nil
}

// unsetOrBetween passes nil and zero, which stand for a default or for no limit.
func unsetOrBetween[T ~int | ~int64 | ~float64](value *T, low, high T) error {
	if value == nil || *value == 0 {
		return nil
	}
	return between(*value, low, high)
}

// rule pairs a key, below some table, with the outcome of its check.
type rule struct {
	key string
	err error
}

func (c *Config) firstBroken(table []string, rules ...rule) error {
	for _, r := range rules {
		if r.err != nil {
			return c.Errorf(append(table, strings.Fields(r.key)...), "%w", r.err)
		}
	}
	return nil
}

// check covers what the file said, so that each error has its line.
func (c *Config) check() error {
	l := c.Limits
	err := c.firstBroken(nil,
		rule{"server listen", checkListen(c.Server.Listen)},
		rule{"server log_level", checkLogLevel(c.Server.LogLevel)},
		rule{"server log_format", checkLogFormat(c.Server.LogFormat)},
		rule{"server tls_cert", checkTLS(c.Server)},
		rule{"auth ticket_ttl", checkTicketTTL(c.Auth.TicketTTL)},
		rule{"auth allowed_origins", checkOrigins(c.Auth.AllowedOrigins)},
		rule{"limits request_body", between(l.RequestBody, 1<<10, abi.MaxFrame/2)},
		rule{"limits request_memory", between(cmp.Or(l.RequestMemory, 2*l.RequestBody), 2*l.RequestBody, 1<<40)},
		rule{"limits connections", between(cmp.Or(l.Connections, 8), 8, 1<<20)},
		rule{"limits header_time", between(l.HeaderTime, Duration(100*time.Millisecond), Duration(time.Hour))},
		rule{"limits body_time", between(l.BodyTime, Duration(100*time.Millisecond), Duration(24*time.Hour))},
		rule{"limits upload", between(l.Upload, 1<<10, 1<<40)},
		rule{"limits processes", between(l.Processes, 1, 1<<20)},
		rule{"limits kill_grace", between(l.KillGrace, 0, Duration(5*time.Minute))},
		rule{"limits output_memory", between(l.OutputMemory, 4<<10, 1<<30)},
	)
	for _, name := range slices.Sorted(maps.Keys(c.Plugins)) {
		err = errors.Join(err, c.checkPlugin(name))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Runtimes)) {
		err = errors.Join(err, c.checkRuntime(name))
	}
	return errors.Join(err, c.checkMCP(), c.checkPorts(), c.checkSandboxes(), c.checkTeams(), c.checkImages(), c.checkCluster())
}

func (c *Config) checkPlugin(name string) error {
	p := c.Plugins[name]
	l := p.Limits.WithDefaults()
	var badHash error
	if p.SHA256 != "" && !isSHA256(p.SHA256) {
		badHash = errors.New("must be 64 hex digits")
	}
	return c.firstBroken([]string{"plugins", name},
		rule{"", CheckName(name)},
		rule{"sha256", badHash},
		rule{"limits memory", between(l.Memory, 2<<20, 4<<30)},
		rule{"limits time", between(l.Time, Duration(10*time.Millisecond), Duration(time.Hour))},
		rule{"limits instances", between(l.Instances, 1, 256)},
		rule{"limits requests", between(l.Requests, 1, 1<<20)},
	)
}

func (c *Config) checkRuntime(name string) error {
	r := c.Runtimes[name]
	var badExtension, badFamily error
	if strings.ContainsAny(r.Extension, "/\x00") {
		badExtension = errors.New(`must be the end of a file name, such as ".pl"`)
	}
	if r.Family != "" {
		badFamily = oneOf(r.Family, abi.FamilyBash, abi.FamilyPython, abi.FamilyNode, abi.FamilyKernel, abi.FamilyCustom)
	}
	return c.firstBroken([]string{"runtimes", name},
		rule{"", CheckName(name)},
		rule{"command", checkCommand(r.Command, `["perl", "{file}"]`)},
		rule{"repl", r.checkREPL()},
		rule{"extension", badExtension},
		rule{"family", badFamily},
		rule{"env", CheckEnv(r.Env)},
	)
}
