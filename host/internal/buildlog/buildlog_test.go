package buildlog

import (
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/image"
)

func hide(text string) string { return strings.ReplaceAll(text, "password", "********") }

func TestLongOutputKeepsItsEndAndItsMasks(t *testing.T) {
	h := &History{Dir: t.TempDir(), Log: slog.Default()}
	r := h.Begin("app", hide)
	for range maxLog / 2 {
		r.Report(image.Progress{Text: "pass"})
		r.Report(image.Progress{Text: "word"})
	}
	r.Report(image.Progress{Status: "the end"})
	r.End(nil, errors.New("wrong password"))

	restarted := &History{Dir: h.Dir, Log: h.Log}
	got, err := restarted.Get(r.build.ID)
	if err != nil {
		t.Fatal(err)
	}
	if rest := strings.TrimLeft(got.Log, "*"); rest != "\nthe end\n" || len(got.Log) != maxLog || got.Omitted != int64(3*maxLog+len(rest)) || got.Error != "wrong ********" {
		t.Errorf("got %d bytes after %d, with %.40q after the stars and the error %q", len(got.Log), got.Omitted, rest, got.Error)
	}
}

func TestOnlyTheLatestAreKept(t *testing.T) {
	h := &History{Dir: t.TempDir(), Log: slog.Default()}
	slow, first := h.Begin("slow", hide), h.Begin("first", hide)
	first.End(nil, errors.New("failed"))
	for range maxBuilds {
		h.Begin("later", hide).End(nil, errors.New("failed"))
	}
	if files, _ := os.ReadDir(h.Dir); len(files) != maxBuilds || len(h.List()) != maxBuilds+1 {
		t.Errorf("%d files, and %d builds are listed", len(files), len(h.List()))
	}
	if _, err := h.Get(first.build.ID); abi.CodeOf(err) != abi.CodeNotFound {
		t.Errorf("the oldest: got %v, want not found", err)
	}
	if _, err := h.Get(slow.build.ID); err != nil {
		t.Errorf("the one that still runs: %v", err)
	}
}
