package host

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/conntable"
	"github.com/sandhost/sandhost/host/internal/tracing"
)

// resources is what a server holds of the operating system: sockets, files and a lock.
type resources struct {
	capacity capacity
	// limits has those filled in that the operator has left to the server.
	limits config.Limits
	api    *listener
	// second is the listener for the sandboxes' ports, or nil. PortSettings agrees with it.
	second       *listener
	portSettings config.Ports
	control      controlSocket
	files        *rotatedFiles
	tracing      *tracing.Exporter
	// dir is the locked folder with the sandboxes and snapshots, and spill that of nameless files.
	dir, spill string
	// release gives everything back.
	release func()
}

// acquire takes all of a server's resources, or none.
func acquire(opts Options) (_ *resources, err error) {
	var undo []func()
	release := func() {
		for _, step := range slices.Backward(undo) {
			step()
		}
	}
	defer func() {
		if err != nil {
			release()
		}
	}()
	cfg, capacity := opts.Config, findCapacity()
	limits := capacity.fit(cfg.Limits)

	exporter, err := tracing.FromEnvironment(cfg.Getenv, opts.Log, opts.Version)
	if err != nil {
		return nil, err
	}
	undo = append(undo, exporter.Close)
	apiSocket, err := listen(cfg)
	if err != nil {
		return nil, err
	}
	undo = append(undo, func() { _ = apiSocket.Close() }) // the HTTP server may have closed it
	files := newRotatedFiles(cfg, opts.Log)
	if err := files.reopen(); err != nil {
		return nil, err
	}
	undo = append(undo, files.close)
	api := newListener(apiSocket, limits, files)

	spill, err := prepareDataDir(cfg.Server.DataDir)
	if err != nil {
		return nil, err
	}
	lock, err := lockDataDir(cfg.Server.DataDir, opts.Private)
	if err != nil {
		return nil, err
	}
	undo = append(undo, func() { _ = lock.Close() }) // which unlocks it
	if err := raiseDataFormat(cfg); err != nil {
		return nil, err
	}
	// A sandbox's view can hide only what exists. Without a cache, plugins are compiled at each start.
	_ = os.MkdirAll(cfg.Server.CacheDir, 0o700)

	var second *listener
	portSettings := opts.portSettings(api.address)
	if portSettings.Enabled && portSettings.Listen != "" {
		socket, err := net.Listen("tcp", portSettings.Listen)
		if err != nil {
			return nil, fmt.Errorf("%w; choose another address for ports.listen", err)
		}
		undo = append(undo, func() { _ = socket.Close() }) // likewise
		second = newListener(socket, limits, files)
	}

	var control controlSocket
	if !opts.Private {
		if control, err = listenControl(cfg); err != nil {
			opts.Log.Warn(`"sandhost reload" cannot reach this server; SIGHUP can`, "error", err)
		}
		undo = append(undo, control.close)
	}
	return &resources{
		capacity: capacity, limits: limits, api: api, second: second, portSettings: portSettings, control: control,
		files: files, tracing: exporter, dir: filepath.Dir(lock.Name()), spill: spill, release: release,
	}, nil
}

// listen binds the API's address, unless that would open the server to the network without a token.
func listen(cfg *config.Config) (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", cfg.Server.Listen)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", cfg.Server.Listen, err)
	}
	if !address.IP.IsLoopback() && !cfg.Auth.Enabled() && !cfg.Auth.AllowRemoteWithoutAuth {
		return nil, fmt.Errorf("refusing to listen on %s without a token: anyone who can reach it could run commands. "+
			`Set AUTH_TOKEN (docker run -e AUTH_TOKEN=SECRET) or JWT_PUBLIC_KEY, listen on 127.0.0.1, or end the command with "serve --allow-remote-without-auth"`, cfg.Server.Listen)
	}
	socket, err := net.Listen("tcp", address.String())
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return socket, nil
}

// portSettings returns [ports] with the address that the second listener is to have, if any.
func (opts Options) portSettings(api *net.TCPAddr) config.Ports {
	settings := opts.Config.Ports
	// Subdomains need no second listener, and a private server must leave a fixed port to the main one.
	if settings.Listen == "" && api.IP.IsLoopback() && settings.PublicURL == "" || opts.Private {
		settings.Listen, settings.PublicURL = net.JoinHostPort(api.IP.String(), "0"), ""
	}
	return settings
}

// listener is a TCP listener with a bound on its connections, and TLS if that is on.
type listener struct {
	net.Listener
	address     *net.TCPAddr
	encrypted   bool
	connections *conntable.Table
}

func newListener(socket net.Listener, limits config.Limits, files *rotatedFiles) *listener {
	encrypted := files.hasCertificate()
	connections := conntable.New(socket, conntable.Options{Max: limits.Connections, HeaderTime: time.Duration(limits.HeaderTime), Encrypted: encrypted})
	return &listener{Listener: files.withTLS(connections), address: socket.Addr().(*net.TCPAddr), encrypted: encrypted, connections: connections}
}

// url is the address at which this machine reaches the listener.
func (l *listener) url() string {
	address := *l.address
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if l.encrypted {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}

// secondAddress returns nil if there is no second listener.
func (r *resources) secondAddress() *net.TCPAddr {
	if r.second == nil {
		return nil
	}
	return r.second.address
}
