package broker

import (
	"encoding/json"
	"log/slog"

	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/termtext"
)

// maxAuditText is how much of one argument or field a record keeps.
const maxAuditText = 4 << 10

// AuditText shortens a text that a client or plugin has chosen, for the audit log.
func AuditText(text string) string { return termtext.Shorten(text, maxAuditText) }

// Audit records something that the task has done or, with an error, tried to.
func (t *Task) Audit(action string, err error, details ...any) {
	log := t.Broker.Audit
	if log == nil {
		return
	}
	details = append([]any{
		"plugin", t.Plugin.Name, "sandbox", t.holder.Load().Scope.Sandbox.ID, t.Caller.Attr(), "task", t.id,
	}, details...)
	if err != nil {
		details = append(details, "error", err.Error())
	}
	log.Info(action, details...)
}

// auditRequest records the input fields that the handler's route lists for it.
func (t *Task) auditRequest(route *manifest.Route, input []byte) {
	if t.Broker.Audit == nil || route == nil || len(route.Audit) == 0 {
		return
	}
	var fields map[string]any
	_ = json.Unmarshal(input, &fields) // it has been checked
	var kept []any
	for _, name := range route.Audit {
		if text, ok := fields[name].(string); ok {
			kept = append(kept, name, AuditText(text))
		}
	}
	t.Audit("request", nil, "route", route.Method+" "+route.Path, slog.Group("input", kept...))
}
