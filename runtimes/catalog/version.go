package catalog

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	digits        = regexp.MustCompile(`\d+`)
	dottedNumber  = regexp.MustCompile(`\d+(\.\d+)+`)
	pythonRequest = regexp.MustCompile(`^(?:python)?(?:3|(3\.\d{1,2})(?:\.\d+)?)?$`)
	pythonCommand = regexp.MustCompile(`^python(3\.\d{1,2})$`)
)

// parseMinor turns "3.12", "python3.12" or "3.12.1" into "3.12". It returns ""
// for a name of the default: "", "3", "python" or "python3".
func parseMinor(version string) (string, error) {
	m := pythonRequest.FindStringSubmatch(strings.ToLower(strings.TrimSpace(version)))
	if m == nil {
		return "", fmt.Errorf("%.100q is not a Python 3 version; write it like 3.12", version)
	}
	return m[1], nil
}

// compareVersions orders two strings by the numbers in them, so 3.9 is before 3.10.
func compareVersions(a, b string) int {
	return slices.CompareFunc(digits.FindAllString(a, -1), digits.FindAllString(b, -1), func(x, y string) int {
		return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
	})
}
