package mask

import (
	"fmt"
	"strings"
	"testing"
)

func TestAFullSetNamesItsLimit(t *testing.T) {
	numbered := func(count int) (texts []string) {
		for i := range count {
			texts = append(texts, fmt.Sprintf("key-%05d", i))
		}
		return texts
	}
	full := setOf(t, numbered(maxStrings)...)
	if same, err := full.With([]string{"key-00001"}); err != nil || same != full {
		t.Errorf("a string that it has already must change nothing: %v", err)
	}
	if _, err := full.With([]string{"one more"}); err == nil || !strings.Contains(err.Error(), "at most 1024 strings") || !strings.Contains(err.Error(), "when it stops") {
		t.Errorf("one more string: got %v", err)
	}

	lines := numbered(maxNeedles + 1)
	var few []string
	for from := 0; from < len(lines); from += 1000 {
		few = append(few, strings.Join(lines[from:min(from+1000, len(lines))], "\n"))
	}
	if _, err := (*Set)(nil).With(few); err == nil || !strings.Contains(err.Error(), "at most 4096 lines") {
		t.Errorf("a few strings of many lines: got %v", err)
	}
}
