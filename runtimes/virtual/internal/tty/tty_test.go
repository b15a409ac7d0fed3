package tty

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/charmbracelet/x/vt"
)

func typeIn(t *testing.T, term *Terminal, keys string) {
	t.Helper()
	if _, err := term.Type(t.Context(), []byte(keys)); err != nil {
		t.Fatal(err)
	}
}

func TestLineDiscipline(t *testing.T) {
	for _, c := range []struct {
		keys, screen string
		reads        []string
		signals      []syscall.Signal
	}{
		{"one\rtwo\nrest", "one\r\ntwo\r\nrest", []string{"one\n", "two\n"}, nil},
		{"aé\x7fb\r", "aé\b \bb\r\n", []string{"ab\n"}, nil},
		{"a b\x17c\rd\x15e\r", "a b\b \bc\r\nd\b \be\r\n", []string{"a c\n", "e\n"}, nil},
		{"part\x04\x04more\r", "partmore\r\n", []string{"part", "EOF", "more\n"}, nil},
		{"lost\rtoo\x03\x1akept\r", "lost\r\ntoo^Ckept\r\n", []string{"kept\n"}, []syscall.Signal{syscall.SIGINT}},
	} {
		var screen strings.Builder
		var signals []syscall.Signal
		var reads []string
		term := New(&screen, 80, func(s syscall.Signal) { signals = append(signals, s) })
		typeIn(t, term, c.keys)
		for buf := make([]byte, 99); term.Ready(); {
			n, err := term.Read(buf)
			if reads = append(reads, string(buf[:n])); err != nil {
				reads[len(reads)-1] = err.Error()
			}
		}
		if term.Flush(); screen.String() != c.screen || !slices.Equal(reads, c.reads) || !slices.Equal(signals, c.signals) {
			t.Errorf("%q shows %q, reads as %q and sends %v", c.keys, screen.String(), reads, signals)
		}
	}
}

func TestFullInputGivesWayAndLosesNothing(t *testing.T) {
	term := New(io.Discard, 80, nil)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	n, err := term.Type(ctx, []byte(strings.Repeat("x\n", capacity)))
	term.Close()
	if got, _ := io.ReadAll(term); !errors.Is(err, context.Canceled) || n == 0 || len(got) != n {
		t.Errorf("typed %d (%v), and read %d", n, err, len(got))
	}
}

func TestEditing(t *testing.T) {
	for keys, want := range map[string]string{
		"bc\x01a\x05d": "abcd", "ac\x1b[Db": "abc", "one two\x17\x01\x19 ": "two one ", "abc\x02\x02\x0b": "a", "é\xff漢\x7f": "é\xff",
		"\x1b[A\x1b[A": "first", "draft\x1b[A\x1b[B": "draft", "\x1b[200~a\nb\x1b[201~": "a\nb", "a b\x1bb\x1b[3~c\x1b[15~": "a c",
	} {
		term := New(io.Discard, 80, nil)
		term.SetMode(false, false)
		typeIn(t, term, keys+"\r")
		if got, err := term.ReadLine(t.Context(), "$ ", []string{"first", "second"}); got != want || err != nil {
			t.Errorf("%q gave %q, %v", keys, got, err)
		}
	}
}

// TestScreenShowsTheLine has a terminal emulator judge the editor's output.
func TestScreenShowsTheLine(t *testing.T) {
	const cols = 12
	keys := []string{"a", "bcd", "efghijk", "-", "\x01", "\x05", "\x02", "\x02", "\x06", "\x7f", "\x0b", "\x15", "\x19", "\x10", "\x0e", "\x1bb"}
	for seed := range uint64(200) {
		random, screen := rand.New(rand.NewPCG(seed, 0)), vt.NewEmulator(cols, 60)
		term := New(screen, cols, nil)
		term.SetMode(false, false)
		for range 25 {
			typeIn(t, term, keys[random.IntN(len(keys))])
		}
		typeIn(t, term, "\r")
		line, err := term.ReadLine(t.Context(), "\x01\x1b[1m\x02p>\x01\x1b[m\x02", []string{"0123456789"})
		shown, row := strings.Join(strings.Fields(screen.String()), ""), screen.CursorPosition().Y
		if err != nil || shown != "p>"+line || row != (len(shown)-1)/cols+1 {
			t.Fatalf("seed %d: %q (%v) shows as %q, and ends on row %d", seed, line, err, shown, row)
		}
	}
}
