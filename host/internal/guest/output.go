package guest

import (
	"context"
	"log/slog"
	"strings"

	extism "github.com/extism/go-sdk"
)

// maxOutput bounds what is logged of a guest's printing during one event.
const maxOutput = 16 << 10

// output sends what a guest prints to the server's log, one record an event.
type output struct {
	log     *slog.Logger
	pending []byte
	logged  int // bytes sent through Extism during this event
	// cause is the line with which a dying guest says why.
	cause string
}

func (o *output) Write(p []byte) (int, error) {
	o.pending = append(o.pending, p[:min(len(p), maxOutput-len(o.pending))]...)
	return len(p), nil
}

func (o *output) flush() {
	o.logged = 0
	if len(o.pending) == 0 {
		return
	}
	text := strings.TrimSpace(string(o.pending))
	o.pending = nil
	o.log.Info("plugin printed", "text", text)
	for _, sign := range []string{"panic: ", "fatal error: ", "panicked at "} { // Go's two, and Rust's
		if i := strings.Index(text, sign); i >= 0 {
			lines := strings.SplitN(text[i:], "\n", 3)
			if o.cause = lines[0]; strings.HasSuffix(o.cause, ":") && len(lines) > 1 {
				o.cause += " " + lines[1]
			}
			return
		}
	}
}

func (o *output) extismLog(level extism.LogLevel, message string) {
	if o.logged >= maxOutput {
		return
	}
	message = message[:min(len(message), maxOutput-o.logged)]
	o.logged += len(message) + 1
	severity := slog.LevelInfo
	if level == extism.LogLevelWarn {
		severity = slog.LevelWarn
	} else if level >= extism.LogLevelError {
		severity = slog.LevelError
	}
	o.log.Log(context.Background(), severity, message)
}
