package timeline

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/mask"
)

func open(name string) *Timeline {
	return New(name, func() *mask.Set { return nil }, slog.New(slog.DiscardHandler))
}

func run(line *Timeline, label, output string) {
	var written Buffer
	written.Append([]byte(output), nil)
	line.Begin(Event{Label: label}, Source{Buffer: &written}, Source{}).End("ok", nil)
}

func read(t *testing.T, name string) History {
	t.Helper()
	h, err := ReadFile(name, false)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestTheFileStaysWithinItsLimits(t *testing.T) {
	for _, output := range []string{"", strings.Repeat("output\n", 50_000)} {
		name := filepath.Join(t.TempDir(), "timeline")
		line := open(name)
		long := line.Begin(Event{Label: "long"}, Source{}, Source{})
		for i := range 3 * MaxEvents {
			if run(line, fmt.Sprint(i), output); i%70 == 0 {
				line.flush()
			}
		}
		long.End("ok", nil)
		line.Close(Lost)
		h, size := read(t, name), 0
		for _, e := range h.Events {
			size += e.size()
		}
		if count := len(h.Events); !h.Dropped || count > MaxEvents || size > MaxBytes || count < MaxEvents && size < MaxBytes-2*keptTail {
			t.Errorf("%d events of %d bytes are kept, and dropped is %v", count, size, h.Dropped)
		}
		if newest, oldest := h.Events[0].Label, h.Events[len(h.Events)-1].Label; newest != fmt.Sprint(3*MaxEvents-1) || oldest != "long" {
			t.Errorf("the events go from %q back to %q", newest, oldest)
		}
		if info, err := os.Stat(name); err != nil || info.Size() > rewriteBytes {
			t.Errorf("the file is %v, %v", info, err)
		}
	}
}

func TestRefusalsDoNotPushOutCommands(t *testing.T) {
	line := open("")
	run(line, "command", "")
	for i := range 5 * MaxEvents {
		line.Refuse(fmt.Sprint("host", i), "no")
	}
	if h, _ := line.Read(); len(h.Events) != maxRefusals+1 || h.Events[maxRefusals].Label != "command" {
		t.Errorf("%d events are kept", len(h.Events))
	}
}

func TestADamagedFileLosesOnlyTheDamagedLine(t *testing.T) {
	for content, want := range map[string]int{
		"{\"format\":1}\n{\"seq\":1,\"label\":\"whole\"}\n{\"seq\":2,\"lab": 2, "{\"form": 1, "\x00\x00\n{\"seq\":1}\n": 2, "": 1,
	} {
		name := filepath.Join(t.TempDir(), "timeline")
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		line := open(name)
		run(line, "new", "")
		line.Close(Lost)
		if h := read(t, name); len(h.Events) != want || h.Events[0].Label != "new" {
			t.Errorf("after %q: %+v", content, h.Events)
		}
	}
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	const content = "{\"format\":2}\nanything\n"
	name := filepath.Join(t.TempDir(), "timeline")
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	line := open(name)
	run(line, "new", "")
	line.Close(Lost)
	if _, err := ReadFile(name, false); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("reading gives %v", err)
	}
	if after, _ := os.ReadFile(name); string(after) != content {
		t.Errorf("the file has become %q", after)
	}
}

func TestOutputLiesBetweenItsMarkers(t *testing.T) {
	log := (&bytelog.Store{Memory: 4 << 20}).New()
	defer log.Release()
	work := open("").Begin(Event{}, Source{Span: Span{Log: log, After: "<", Until: ">"}}, Source{})
	for _, step := range [][2]string{
		{"prompt", ""}, {"<1%\r\x1b[1m2%\n\xc3", "2%\n"}, {"\xa9>later>", "2%\né"}, {strings.Repeat("more ", 100_000) + ">", "2%\né"},
	} {
		if _, err := log.Write([]byte(step[0])); err != nil {
			t.Fatal(err)
		}
		if stdout, _ := work.Output(); stdout != (Tail{Text: step[1]}) {
			t.Errorf("after %.20q the output is %.40q", step[0], stdout.Text)
		}
	}
}

func TestABufferMasksBeforeItCuts(t *testing.T) {
	masks, err := (*mask.Set)(nil).With([]string{"secret"})
	if err != nil {
		t.Fatal(err)
	}
	var b Buffer
	b.Append([]byte(strings.Repeat("a", 9*MaxTail)+"sec"), masks)
	b.Append([]byte("ret!"), masks)
	if data, omitted := b.Last(4); string(data) != "***!" || omitted != 9*MaxTail+3 {
		t.Errorf("it ends with %q, after %d bytes", data, omitted)
	}
}
