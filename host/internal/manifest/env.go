package manifest

import (
	"fmt"
	"regexp"
	"slices"
)

var variablePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// checkEnv checks the variables that "sandhost env" prints.
func (m *Manifest) checkEnv() error {
	known := []string{"{url}", "{host}", tokenMark, "{token_hex}"}
	for name, value := range m.Env {
		if !variablePattern.MatchString(name) {
			return fmt.Errorf("%q is not the name of a variable", name)
		}
		for _, mark := range placeholder.FindAllString(value, -1) {
			if !slices.Contains(known, mark) {
				return fmt.Errorf("%s has %s, which is not among %v", name, mark, known)
			}
		}
	}
	return nil
}
