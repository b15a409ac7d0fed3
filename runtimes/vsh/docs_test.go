package vsh

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheDocsHaveEveryCommand(t *testing.T) {
	page, err := os.ReadFile("../../docs/vsh-commands.md")
	if err != nil {
		t.Fatal(err)
	}
	firstCells := strings.Join(regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(string(page), -1), "")
	for name := range bundled() {
		// curl has a page of its own.
		if name != "curl" && !strings.Contains(firstCells, "`"+name+"`") {
			t.Errorf("docs/vsh-commands.md has no row for %s", name)
		}
	}
}
