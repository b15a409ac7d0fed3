package supervise

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestLinesHoweverTheyArrive(t *testing.T) {
	const input = "one\r\n\n12345\n123456789\nlast"
	for size := 1; size <= len(input); size++ {
		var got []string
		w := &LineWriter{Limit: 5, Closed: func() {}, Line: func(line []byte, whole bool) { got = append(got, fmt.Sprintf("%s %v", line, whole)) }}
		for piece := range slices.Chunk([]byte(input), size) {
			_, _ = w.Write(piece)
		}
		if w.Close(); !slices.Equal(got, []string{"one true", "12345 true", "12345 false", "last true"}) {
			t.Errorf("in pieces of %d: %q", size, got)
		}
	}
}

func TestPausesDoubleUpToALimitAndStartOverAfterALongRun(t *testing.T) {
	var b Backoff
	var got []time.Duration
	for range 100 {
		got = append(got, b.Next(time.Second))
	}
	if text := fmt.Sprint(got[:3], got[99], b.Next(time.Minute), b.Count); text != "[250ms 500ms 1s] 30s 250ms 1" {
		t.Error(text)
	}
}
