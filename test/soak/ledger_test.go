package soak_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// fate is what a client knows of a command.
type fate int

const (
	perhaps fate = iota // a fault came between it and its reply
	ran
	neverSent // its request was cut short
)

// ledger has a mark for each command, which appends that to the workspace's file "ledger".
type ledger struct {
	mu    sync.Mutex
	marks map[string]fate
}

func (l *ledger) set(mark string, f fate) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.marks[mark] = f
}

func (l *ledger) audit(t *testing.T, workspace string) {
	text, err := os.ReadFile(filepath.Join(workspace, "ledger"))
	if err != nil {
		t.Fatal(err)
	}
	runs := map[string]int{}
	for mark := range strings.FieldsSeq(string(text)) {
		if f, known := l.marks[mark]; !known || f == neverSent {
			t.Errorf("the command %q ran, but was never sent whole", mark)
		}
		if runs[mark]++; runs[mark] == 2 {
			t.Errorf("the command %q ran twice", mark)
		}
	}
	for mark, f := range l.marks {
		if f == ran && runs[mark] == 0 {
			t.Errorf("the command %q was answered, but did not run", mark)
		}
	}
	t.Logf("%d commands were sent, and %d ran", len(l.marks), len(runs))
}
