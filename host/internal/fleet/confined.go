package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/catalog"
	"github.com/sandhost/sandhost/runtimes/namespace"
	"github.com/sandhost/sandhost/workspace"
)

// Where a confined sandbox has its own files.
const (
	home           = "/home/user"
	usualWorkspace = "/workspace"
)

// harmlessVariables pass from the server's environment, which may hold anything.
var harmlessVariables = []string{
	"LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "PYENV_ROOT", "PYENV_VERSION", "JAVA_HOME",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "PIP_CERT",
}

var proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"}

// OpenNamespaces prepares isolation "namespace".
func OpenNamespaces(cfg *config.Config) (*namespace.Host, error) {
	h, err := namespace.Open(namespace.HostOptions{ID: cfg.Sandbox.HostID, NoCgroup: !cfg.Sandbox.UseCgroup, Hidden: serverFiles(cfg)})
	if err != nil {
		return nil, Unavailable(err)
	}
	return h, nil
}

// serverFiles lists what no sandbox may see.
func serverFiles(cfg *config.Config) []string {
	s := cfg.Server
	return slices.DeleteFunc([]string{cfg.Home(), s.DataDir, s.CacheDir, s.AuditLog, s.TLSKey, cfg.Path}, func(name string) bool { return name == "" })
}

// managesWorkspace reports whether the default sandbox's workspace is the server's own.
func managesWorkspace(cfg *config.Config) bool {
	return cfg.Sandbox.Workspace == filepath.Join(cfg.Server.DataDir, "workspace")
}

// defaultWorkspace is where the default sandbox sees its workspace. A folder of
// the operator's keeps its path, which then means the same inside and out.
func defaultWorkspace(cfg *config.Config) string {
	if cfg.Sandbox.Isolation != config.None && managesWorkspace(cfg) {
		return usualWorkspace
	} else if resolved, err := makeWorkspace(cfg); err == nil {
		return resolved
	}
	return cfg.Sandbox.Workspace // starting it reports the failure
}

// checkWorkspace says why a named sandbox cannot have its workspace at a path.
func checkWorkspace(name string) error {
	top, _, _ := strings.Cut(strings.TrimPrefix(name, "/"), "/")
	switch {
	case !path.IsAbs(name) || path.Clean(name) != name || len(name) > 255 || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' }):
		return errors.New(`must be a plain absolute path of up to 255 bytes, such as "/app"`)
	case slices.Contains([]string{"", "bin", "dev", "etc", "nix", "opt", "proc", "run", "sbin", "sys", "usr", "var"}, top), strings.HasPrefix(top, "lib"), name == "/home":
		return errors.New("must not be among the system's folders")
	}
	return nil
}

func (f *Fleet) bootNamespace(r *run, m *member, t config.Template) (err error) {
	cfg := f.settings.Load()
	opts := namespace.Options{
		Hostname: m.ID, Store: f.store.sandbox(m.ID, storeDir), RootFS: t.RootFS, Home: home, Workspace: m.Workspace,
		Limits: r.limits, Mounts: f.mounts(m.record), Spare: m.ID != sandbox.DefaultID,
	}
	for _, s := range f.chain(m.Base) {
		opts.Layers = append(opts.Layers, f.store.snapshotFiles(s.ID))
	}
	if t.Network.Mode != config.HostNetwork {
		opts.Port = f.opts.Port
	}
	for _, name := range slices.Concat(t.Mounts, []string{t.RootFS}) {
		if _, err := os.Stat(name); name != "" && err != nil {
			return fmt.Errorf("a mount or rootfs of sandbox.toml is missing: %w", err)
		}
	}
	if m.ID == sandbox.DefaultID {
		if opts.Shared, err = f.sharedWorkspace(cfg.Config); err != nil {
			return err
		}
		opts.Hostname, opts.CountShared = "sandbox", managesWorkspace(cfg.Config)
	}
	box, err := f.namespaces.Boot(opts)
	if err != nil {
		if m.ID == sandbox.DefaultID && f.namespaces.Probe() != nil {
			err = Unavailable(err)
		}
		return err
	}
	sb := r.Sandbox
	sb.Launcher, sb.FS, sb.Home, sb.Workspace, sb.Scratch, sb.User = box, box.FS, home, m.Workspace, namespace.Scratch, "user"
	toolchains := cfg.runtimes.ToolchainEnv()
	if t.RootFS != "" {
		sb.User, toolchains = "root", nil
	}
	sb.Env = f.confinedEnv(sb, cfg.Config, opts.Port != 0, toolchains, t.Env, m.Env)
	sb.Guest = &catalog.Guest{
		FS: box.FS, Before: home + "/.local/bin:", Path: sb.Env["PATH"], OwnSystem: t.RootFS != "", Missing: "install it in the sandbox or its root filesystem",
	}
	if r.machine = box; opts.Port != 0 {
		r.gate = f.gate(m)
		r.detach = f.tenant.Serve(sb, box.Listeners, r.gate)
	} else {
		f.onHostNetwork.Store(r, nil)
	}
	return nil
}

func (f *Fleet) sharedWorkspace(cfg *config.Config) (string, error) {
	shared, err := makeWorkspace(cfg)
	if data, _ := filepath.EvalSymlinks(cfg.Server.DataDir); err == nil && (shared == "/" || shared == data || workspace.Contains(data, shared) && !strings.HasPrefix(shared, filepath.Join(data, "workspace"))) {
		return "", fmt.Errorf("the workspace %s would open the data directory to the sandbox; choose another with --workspace", shared)
	}
	if made := os.Mkdir(f.store.sandbox(sandbox.DefaultID), 0o700); err == nil && !errors.Is(made, fs.ErrExist) {
		err = made
	}
	return shared, err
}

// mounts returns what a sandbox sees of the host, beyond the system's folders.
func (f *Fleet) mounts(r record) func(fresh bool) []runtimes.Mount {
	return func(fresh bool) (mounts []runtimes.Mount) {
		cfg := f.settings.Load()
		listed := cfg.Sandbox.Mounts
		if r.ID != sandbox.DefaultID {
			listed = slices.Concat(listed, cfg.Templates[r.Template].Mounts)
		}
		if !r.Rooted {
			mounts = slices.Clip(cfg.runtimes.Mounts(fresh))
		}
		if t, err := cfg.template(&r); err == nil && t.RootFS != "" {
			mounts = append(mounts, rootfsProfile(t.RootFS, cmp.Or(r.Env["PATH"], t.Env["PATH"]))...)
		}
		for _, name := range listed {
			mounts = append(mounts, runtimes.Mount{Path: name, Source: name})
		}
		return mounts
	}
}

// confinedEnv returns the environment of a sandbox's processes, with layers over it.
func (f *Fleet) confinedEnv(sb *sandbox.Sandbox, cfg *config.Config, proxied bool, layers ...map[string]string) map[string]string {
	passed := slices.Concat(harmlessVariables, cfg.Sandbox.PassEnv)
	if !proxied {
		passed = append(passed, proxyVariables...)
	}
	env := sandbox.Inherit(cfg.Environ, cfg.Auth.Token)
	maps.DeleteFunc(env, func(name, _ string) bool {
		return name == "PATH" || !slices.ContainsFunc(passed, func(pattern string) bool {
			matches, _ := path.Match(pattern, name) // a bad pattern matches nothing
			return matches
		})
	})
	maps.Copy(env, map[string]string{
		"HOME": home, "USER": sb.User, "LOGNAME": sb.User, "SHELL": "/bin/bash", "WORKSPACE": sb.Workspace, "SANDBOX_ID": sb.ID, "SANDBOX_BASE_URL": f.opts.URL,
		// The system is read-only, so packages go to the home folder, where nothing of it can break.
		"PIP_BREAK_SYSTEM_PACKAGES": "1", "NPM_CONFIG_PREFIX": home + "/.local", "NODE_PATH": home + "/.local/lib/node_modules",
	})
	if proxied {
		own := "http://127.0.0.1:" + strconv.Itoa(f.opts.Port)
		env["SANDBOX_BASE_URL"], env["NODE_USE_ENV_PROXY"] = own, "1"
		for name, value := range map[string]string{"http_proxy": own, "https_proxy": own, "no_proxy": "localhost,127.0.0.1,::1,0.0.0.0"} {
			env[name], env[strings.ToUpper(name)] = value, value
		}
	}
	for _, layer := range layers {
		maps.Copy(env, layer)
	}
	return env
}
