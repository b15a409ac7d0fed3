package mcphub

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type progressKey struct{}

// reporter tells the client of a call how far it has come.
type reporter func(mcp.ProgressNotificationParams)

// withProgress adds a [reporter] to ctx, if the client has asked for reports.
func withProgress(ctx context.Context, request *mcp.CallToolRequest) context.Context {
	token := request.Params.GetProgressToken()
	if token == nil {
		return ctx
	}
	return context.WithValue(ctx, progressKey{}, reporter(func(report mcp.ProgressNotificationParams) {
		report.ProgressToken = token
		_ = request.Session.NotifyProgress(ctx, &report) // the client has gone
	}))
}

// progressRoutes leads a server's reports back to the calls in flight. Each
// call gets a new token, as two clients may have chosen the same.
type progressRoutes struct{ reporters sync.Map }

// open asks for reports in params if ctx has a use for them.
func (p *progressRoutes) open(ctx context.Context, params *mcp.CallToolParams) (release func()) {
	report, wanted := ctx.Value(progressKey{}).(reporter)
	if !wanted {
		return func() {}
	}
	token := rand.Text()
	params.Meta = mcp.Meta{"progressToken": token}
	p.reporters.Store(token, report)
	return func() { p.reporters.Delete(token) }
}

func (p *progressRoutes) deliver(_ context.Context, request *mcp.ProgressNotificationClientRequest) {
	if request.Params == nil {
		return
	}
	token, _ := request.Params.ProgressToken.(string)
	if report, ok := p.reporters.Load(token); ok {
		report.(reporter)(*request.Params)
	}
}
