package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	maxServices = 64
	// maxServiceName leaves room for a sandbox's id in one label of a host name.
	maxServiceName = 29
)

var serviceNamePattern = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`)

// Service is a [services.NAME] table: a program that serves HTTP on a port.
type Service struct {
	Enabled *bool             `toml:"enabled"`
	Command []string          `toml:"command"`
	Port    int               `toml:"port"`
	Env     map[string]string `toml:"env"`
	// Cwd is a path in the sandbox, relative to the workspace.
	Cwd string `toml:"cwd"`
	// Headers are set on each request that comes by its URL.
	Headers map[string]string `toml:"headers"`
	// StartTime bounds the wait for its port. Zero stands for the default.
	StartTime Duration `toml:"start_time"`
	Teams     GivenTo  `toml:"teams"`
	// Install tells a user how to get the program, when it is missing.
	Install string `toml:"install"`
}

// builtinService is there unless it is switched off. Its variables are AIO Sandbox's.
type builtinService struct {
	Service
	portVariable, offVariable string
}

// builtinServices have a secret of their own, so that where their port is the
// host's, it is not open to every user and web page on that machine.
func builtinServices() map[string]builtinService {
	return map[string]builtinService{
		"jupyter": {portVariable: "JUPYTER_LAB_PORT", offVariable: "DISABLE_JUPYTER", Service: Service{
			Command: []string{
				"jupyter-lab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port={port}", "--ServerApp.port_retries=0",
				"--ServerApp.allow_remote_access=True", "--ServerApp.trust_xheaders=True",
				"--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
			},
			Port: 8888, Env: map[string]string{"JUPYTER_TOKEN": "{secret}", "JUPYTER_PATH": "{kernels}"},
			Headers: map[string]string{"Authorization": "token {secret}"},
			Install: `run "sandhost setup --with jupyterlab" on the server, or "pip install jupyterlab" in the sandbox`,
		}},
		"code-server": {portVariable: "CODE_SERVER_PORT", offVariable: "DISABLE_CODE_SERVER", Service: Service{
			Command: []string{
				"code-server", "--bind-addr=127.0.0.1:{port}", "--auth=password", "--extensions-dir={home}/.local/share/code-server/extensions",
				"--disable-telemetry", "--disable-update-check", "--disable-workspace-trust", "--disable-proxy", ".",
			},
			Port: 8200, Env: map[string]string{"HASHED_PASSWORD": "{secret}"},
			Headers: map[string]string{"Cookie": "code-server-session={secret}"},
			Install: "put code-server on the server's PATH; conda-forge has a package of it",
		}},
	}
}

// under returns a built-in service with what an entry sets. A command of its own replaces it whole.
func (b builtinService) under(entry Service) Service {
	if len(entry.Command) > 0 {
		return entry
	}
	if b.Teams = entry.Teams; b.Teams == nil && len(entry.Env)+len(entry.Headers) == 0 { // it then holds nothing of the operator's
		b.Teams = GivenTo{EveryTeam}
	}
	maps.Copy(b.Env, entry.Env)
	maps.Copy(b.Headers, entry.Headers)
	b.Enabled, b.Cwd, b.StartTime = entry.Enabled, entry.Cwd, entry.StartTime
	b.Port, b.Install = cmp.Or(entry.Port, b.Port), cmp.Or(entry.Install, b.Install)
	return b.Service
}

// settleServices leaves in Services those that are on, built-in ones included, checked and with their defaults.
func (c *Config) settleServices() (err error) {
	all := map[string]Service{}
	maps.Copy(all, c.Services)
	for name, builtin := range builtinServices() {
		s := builtin.under(all[name])
		if text := strings.TrimSpace(c.Getenv(builtin.portVariable)); text != "" {
			if s.Port, err = strconv.Atoi(text); err != nil || between(s.Port, 1, 65535) != nil {
				return fmt.Errorf("%s: %q is not a port number", builtin.portVariable, text)
			}
		}
		if text := strings.TrimSpace(c.Getenv(builtin.offVariable)); text != "" {
			off, err := ParseSwitch(text)
			if err != nil {
				return fmt.Errorf("%s: %w", builtin.offVariable, err)
			} else if off {
				s.Enabled = new(false)
			}
		}
		all[name] = s
	}
	maps.DeleteFunc(all, func(_ string, s Service) bool { return s.Enabled != nil && !*s.Enabled })
	if c.Services = all; len(all) > maxServices {
		return c.Errorf([]string{"services"}, "has %d services, and the limit is %d", len(all), maxServices)
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		s := all[name]
		s.Enabled, s.StartTime = nil, cmp.Or(s.StartTime, Duration(2*time.Minute))
		if len(s.Command) > 0 && strings.Contains(s.Command[0], "/") && !strings.HasPrefix(s.Command[0], "{") {
			s.Command[0] = c.absolute(s.Command[0], filepath.Dir(c.Path))
		}
		all[name], err = s, errors.Join(err, c.checkService(name, s))
	}
	return err
}

// ParseSwitch reads a variable that is true or false.
func ParseSwitch(text string) (bool, error) {
	on := slices.Contains([]string{"true", "1", "yes", "on"}, strings.ToLower(text))
	if !on && !slices.Contains([]string{"false", "0", "no", "off"}, strings.ToLower(text)) {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return on, nil
}

func (c *Config) checkService(name string, s Service) error {
	var badName, badPort, badHeader error
	if len(name) > maxServiceName || !serviceNamePattern.MatchString(name) {
		badName = fmt.Errorf(`%q is not a name: start with a letter, and use up to %d lower-case letters and digits, with single "-" between them`, name, maxServiceName)
	}
	if badPort = between(s.Port, 1, 65535); s.Port == 0 {
		badPort = errors.New("is required: the port that the program listens on")
	}
	for header, value := range s.Headers {
		if !httpguts.ValidHeaderFieldName(header) || !httpguts.ValidHeaderFieldValue(value) {
			badHeader = fmt.Errorf("%q cannot be set as a header", header)
		}
	}
	return c.firstBroken([]string{"services", name},
		rule{"", badName},
		rule{"command", checkCommand(s.Command, `["python3", "-m", "http.server", "{port}"]`)},
		rule{"port", badPort},
		rule{"env", CheckEnv(s.Env)},
		rule{"headers", badHeader},
		rule{"start_time", between(s.StartTime, Duration(10*time.Millisecond), Duration(time.Hour))},
	)
}
