package host

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/ops"
	"github.com/sandhost/sandhost/host/internal/broker/savefile"
	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// tenant is what the server does in each sandbox. It implements [fleet.Tenant].
type tenant struct {
	*system
	// port is the API's, which it also has in a sandbox's own network.
	port int
}

// Serve answers on the server's port in a sandbox's own network. One port
// does for both its API and its proxy, as requests to a proxy differ in form.
func (t tenant) Serve(sb *sandbox.Sandbox, listeners []net.Listener, proxy http.Handler) (stop func()) {
	server := t.opts.newHTTPServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect || r.URL.IsAbs() && !sandbox.IsOwnAPI(r.URL, t.port) {
			proxy.ServeHTTP(w, r)
			return
		}
		t.api.ServeHTTP(w, r)
	}))
	server.BaseContext = func(net.Listener) context.Context { return httpapi.FromInside(context.Background(), sb) }
	for _, l := range listeners {
		go func() { _ = server.Serve(egress.LimitClients(l)) }() // ends when it is closed
	}
	return func() { _ = server.Close() } // its clients have been killed
}

func (t tenant) Stopping(sb *sandbox.Sandbox) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(t.opts.Config.Limits.StopTime))
	defer cancel()
	t.broker.AnnounceStop(ctx, sb)
}

func (t tenant) End(sb *sandbox.Sandbox) {
	t.broker.Terminate(sb)
	t.broker.EndSandbox(sb)
	t.hubs.End(sb)
	t.services.End(sb)
	t.hooks.end(sb)
}

func (t tenant) Forget(id string) { t.broker.ForgetKept(id) }

func (t tenant) Working(sb *sandbox.Sandbox) bool {
	return broker.Inspector{Broker: t.broker, Sandbox: sb}.Working() || t.services.Working(sb)
}

func (t tenant) Masks(sb *sandbox.Sandbox) *mask.Set { return t.broker.Masks(sb) }

func (t tenant) HasHooks(sb *sandbox.Sandbox) bool { return t.broker.HasStopHandlers(sb) }

// Save leaves out the MCP servers, which cannot go on without their client's state. Their next use starts them again.
func (t tenant) Save(ctx context.Context, sb *sandbox.Sandbox, dir string) (fleet.Saved, error) {
	saved, err := t.broker.Save(ctx, sb, dir)
	if err != nil {
		return nil, err
	} else if err := t.services.Save(sb, dir); err != nil {
		saved.Resume()
		return nil, err
	}
	return saved, nil
}

func (tenant) CheckSaved(dir string) error {
	file, err := savefile.Open(dir)
	if err == nil {
		file.Close()
	}
	return err
}

func (t tenant) Restore(sb *sandbox.Sandbox, dir string, isCopy bool) error {
	var owner *principal.Principal
	if isCopy {
		owner = new(principal.Sandbox(sb.ID, "restored").InTeam(sb.Team))
	}
	if err := ops.Restore(t.broker, sb, dir, owner); err != nil {
		return err
	}
	return t.services.Restore(sb, dir)
}
