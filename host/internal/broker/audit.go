package broker

import (
	"encoding/json"
	"log/slog"

	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/termtext"
)

// maxAuditText is how much of one argument or field a record keeps.
const maxAuditText = 4 << 10

// audit records something that the task has done or, with an error, tried to.
func (t *task) audit(action string, err error, details ...any) {
	log := t.scope.broker.Audit
	if log == nil {
		return
	}
	details = append([]any{
		"plugin", t.generation.Name, "sandbox", t.scope.sandbox.ID, "subject", t.caller.Subject, "address", t.caller.Address, "task", t.id,
	}, details...)
	if err != nil {
		details = append(details, "error", err.Error())
	}
	log.Info(action, details...)
}

// auditRequest records the input fields that the handler's route lists for it.
func (t *task) auditRequest(route *manifest.Route, input []byte) {
	if t.scope.broker.Audit == nil || route == nil || len(route.Audit) == 0 {
		return
	}
	var fields map[string]any
	_ = json.Unmarshal(input, &fields) // it has been checked
	var kept []any
	for _, name := range route.Audit {
		if text, ok := fields[name].(string); ok {
			kept = append(kept, name, termtext.Shorten(text, maxAuditText))
		}
	}
	t.audit("request", nil, "route", route.Method+" "+route.Path, slog.Group("input", kept...))
}

func shortenAll(texts []string) []string {
	short := make([]string, len(texts))
	for i, text := range texts {
		short[i] = termtext.Shorten(text, maxAuditText)
	}
	return short
}
