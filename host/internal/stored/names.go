package stored

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// An id is its kind's prefix, then in a cluster the replica's number and a dash, then random text.
const (
	SandboxPrefix  = "sb-"
	SnapshotPrefix = "snap-"
)

// maxText bounds a record's environment, and its labels.
const maxText = 256 << 10

var (
	idPattern   = regexp.MustCompile(`^(sb-|snap-)(?:[a-z2-7]{16}|(0|[1-9]\d{0,2})-(?:[a-z2-7]{16}|default))(?:\.|$)`)
	namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)
)

// NewID returns prefix with random text after it.
func NewID(prefix string) string { return prefix + strings.ToLower(rand.Text()[:16]) }

// ParseID returns the id that text is, or that it has before a dot, and the replica
// that the id names. They are "" and -1 where there is none.
func ParseID(text string) (id string, replica int) {
	m := idPattern.FindStringSubmatch(text)
	if m == nil {
		return "", -1
	}
	replica, _ = strconv.Atoi(cmp.Or(m[2], "-1")) // it has been matched
	return strings.TrimSuffix(m[0], "."), replica
}

// CheckName says why a caller may not give a name to a thing whose ids have a prefix.
func CheckName(name, idPrefix string) error {
	_, replica := ParseID(name)
	switch {
	case name == "":
		return nil
	case !namePattern.MatchString(name):
		return manifest.BadValue("must be up to 128 letters, digits and . _ -, and start with a letter or digit", "name")
	case name == sandbox.DefaultID, name == "import", strings.HasPrefix(name, idPrefix) && (len(name) == len(NewID(idPrefix)) || replica >= 0):
		return manifest.BadValue(fmt.Sprintf("%q is reserved, or could be an id", name), "name")
	}
	return nil
}

// CheckText refuses labels or variables that are too large for a record.
func CheckText(field string, entries map[string]string) error {
	size := 0
	for name, value := range entries {
		size += len(name) + len(value)
	}
	if size > maxText {
		return manifest.BadValue(fmt.Sprintf("must hold at most %d bytes", maxText), field)
	}
	return nil
}
