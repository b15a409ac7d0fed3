package host

import (
	"context"
	"encoding/hex"
	"log/slog"
	"regexp"

	"github.com/sandhost/sandhost/host/internal/keys"
)

// jwtPattern matches the three parts of a signed JWT, whose first two are JSON objects.
const jwtPattern = `eyJ[\w-]+\.eyJ[\w-]+\.[\w-]*`

// sandboxTokenPattern matches a sandbox's token, with or without its replica's number, or in hex.
const sandboxTokenPattern = `sbt_(?:\d+-)?[A-Z2-7]{26}|7362745f[0-9a-f]{52,}`

// withoutToken returns a logger that masks the server's token, any sandbox's, any key and any JWT. The
// server logs no credential itself, but a client may put one in a command or a
// path, which a trace or the audit log would repeat.
func withoutToken(log *slog.Logger, token string) *slog.Logger {
	pattern := jwtPattern + "|" + sandboxTokenPattern + "|" + keys.Pattern
	if len(token) >= 8 { // a shorter one would match ordinary words
		pattern += "|" + regexp.QuoteMeta(token) + "|" + hex.EncodeToString([]byte(token))
	}
	return slog.New(redactor{log.Handler(), regexp.MustCompile(pattern)})
}

type redactor struct {
	slog.Handler
	secrets *regexp.Regexp
}

func (r redactor) mask(text string) string { return r.secrets.ReplaceAllLiteralString(text, "[token]") }

func (r redactor) attr(a slog.Attr) slog.Attr {
	switch value := a.Value.Any().(type) {
	case string:
		return slog.String(a.Key, r.mask(value))
	case error:
		return slog.String(a.Key, r.mask(value.Error()))
	case []string:
		masked := make([]string, len(value))
		for i, text := range value {
			masked[i] = r.mask(text)
		}
		return slog.Any(a.Key, masked)
	case []slog.Attr:
		masked := make([]slog.Attr, len(value))
		for i, member := range value {
			masked[i] = r.attr(member)
		}
		return slog.GroupAttrs(a.Key, masked...)
	}
	return a
}

func (r redactor) Handle(ctx context.Context, record slog.Record) error {
	masked := slog.NewRecord(record.Time, record.Level, r.mask(record.Message), record.PC)
	record.Attrs(func(a slog.Attr) bool {
		masked.AddAttrs(r.attr(a))
		return true
	})
	return r.Handler.Handle(ctx, masked)
}

func (r redactor) WithAttrs(attrs []slog.Attr) slog.Handler {
	return redactor{r.Handler.WithAttrs(attrs), r.secrets}
}

func (r redactor) WithGroup(name string) slog.Handler {
	return redactor{r.Handler.WithGroup(name), r.secrets}
}
