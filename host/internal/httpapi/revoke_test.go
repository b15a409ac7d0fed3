package httpapi

import (
	"log/slog"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/keys"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/tracing"
)

func TestManyStreamsOfARevokedKeyAreCutTogether(t *testing.T) {
	file := keys.File(filepath.Join(t.TempDir(), "keys.json"))
	synctest.Test(t, func(t *testing.T) { // whose clock moves only by the pauses between reads of the keys
		g := &Guard{Keys: keys.New(file, slog.New(slog.DiscardHandler))}
		g.SetTeams(map[string]config.Team{"red": {}})
		g.open.callers = map[*revocableWriter]principal.Principal{}
		const streams = 200
		cut := 0
		for range streams {
			caller := principal.Team("red", "key")
			caller.KeyID, caller.Span = "key-revoked", new(tracing.Span)
			g.open.callers[&revocableWriter{ResponseWriter: httptest.NewRecorder(), cancel: func() { cut++; time.Sleep(time.Nanosecond) }}] = caller
		}
		began := time.Now()
		g.CutOffRevoked()
		if took := time.Since(began); cut != streams || took > recheckEvery {
			t.Errorf("%d of %d streams were cut, in %v", cut, streams, took)
		}
	})
}
