package splice

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/host/internal/bytelog"
)

// follow returns the text of all the messages that are due.
func follow(t *testing.T, f *Follower) (joined string) {
	t.Helper()
	for {
		size, err := f.Next(func(render func(io.Writer) error) error {
			var message bytes.Buffer
			var text []string
			if err := render(&message); err != nil {
				return err
			} else if err := json.Unmarshal(message.Bytes(), &text); err != nil {
				return err
			}
			joined += text[0]
			return nil
		})
		if err != nil {
			t.Fatal(err)
		} else if size == 0 {
			return joined
		}
	}
}

func followerOf(log *bytelog.Log) *Follower {
	return &Follower{Log: log, Prefix: []byte("["), Suffix: []byte("]")}
}

func TestFollowerGivesTheTextWhereverWritesEnd(t *testing.T) {
	content := []byte(strings.Repeat("a\"é€\x1b😀\n", 10_000) + "\xff" + strings.Repeat("\\€", 30_000) + "\xe2\x82")
	log, random := (&bytelog.Store{Memory: 1 << 20}).New(), rand.New(rand.NewSource(1))
	f, got := followerOf(log), ""
	for rest := content; len(rest) > 0; {
		n, _ := log.Write(rest[:min(len(rest), random.Intn(1<<random.Intn(18)))])
		rest, got = rest[n:], got+follow(t, f)
	}
	_ = log.Close()
	if got+follow(t, f) != string(bytes.Runes(content)) {
		t.Error("the messages have a gap, a repeat or a broken character")
	}
}

func TestFollowerTellsOfDroppedBytes(t *testing.T) {
	log := logOf("€€€")
	log.Trim(4)
	if got := follow(t, followerOf(log)); !strings.HasPrefix(got, "[... 6 bytes dropped") || !strings.HasSuffix(got, "]\n€") {
		t.Errorf("got %q", got)
	}
}
