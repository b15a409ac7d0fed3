package httpapi

import (
	"context"
	"net/http"
	"path"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/sandboxinfo"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

const (
	healthPath         = "/healthz"
	contextPath        = "/v1/sandbox"
	pythonPackagesPath = "/v1/sandbox/packages/python"
	nodePackagesPath   = "/v1/sandbox/packages/nodejs"
)

// OwnRoutes lists the routes that no plugin may claim, as method and path.
func OwnRoutes() [][2]string {
	return [][2]string{{"GET", healthPath}, {"GET", contextPath}, {"GET", pythonPackagesPath}, {"GET", nodePackagesPath}}
}

func (h *Handler) serveOwn(out *client, runtimes *catalog.Catalog) error {
	sb, ctx := h.Sandbox, out.r.Context()
	source := sandboxinfo.Source{
		Catalog: runtimes, Home: sb.Home, Workspace: sb.Workspace, User: h.User, Version: h.Version, Isolation: sb.Launcher.Isolation(),
		Run: func(ctx context.Context, argv []string) ([]byte, error) { return sb.Run(ctx, argv, runtimes.Path()) },
	}
	var list string
	var err error
	switch path.Clean(out.r.URL.Path) {
	case contextPath:
		out.json(http.StatusOK, struct {
			outcome
			sandboxinfo.Context
		}{success(nil).outcome, source.Context(ctx)})
		return nil
	case pythonPackagesPath:
		list, err = source.PythonPackages(ctx)
	case nodePackagesPath:
		list, err = source.NodePackages(ctx)
	}
	if err != nil {
		return abi.Errorf(abi.CodeUnavailable, "%v", err)
	}
	out.json(http.StatusOK, success(list))
	return nil
}
