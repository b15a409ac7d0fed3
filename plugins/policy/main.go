// Command policy is the bundled filter. It refuses or holds text to be run that
// matches a regular expression, and has the host mask strings in output.
package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

var settings struct {
	Deny        []string `json:"deny"`
	Hold        []string `json:"hold"`
	Mask        []string `json:"mask"`
	HoldTimeout int64    `json:"hold_timeout"`
}

func init() {
	pdk.Settings(&settings)
	pdk.Setup("setup", setup)
	pdk.Before("check", check)
}

func main() {}

// eachLine lets ^ and $ match at every line of a script.
func eachLine(pattern string) string { return "(?m)" + pattern }

// setup has the host do the matching, so that a request that matches nothing never gets here.
func setup() (abi.FilterSetup, error) {
	s := abi.FilterSetup{Hear: abi.HearNone, Mask: settings.Mask}
	if settings.HoldTimeout <= 0 {
		return s, errors.New("config.hold_timeout must be more than 0")
	}
	for key, patterns := range map[string][]string{"deny": settings.Deny, "hold": settings.Hold} {
		for _, pattern := range patterns {
			if err := checkRule(pattern); err != nil {
				return s, fmt.Errorf("config.%s: %w", key, err)
			}
			s.Hear, s.Match = abi.HearText, append(s.Match, eachLine(pattern))
		}
	}
	return s, nil
}

// checkRule refuses a rule that cannot be what its author meant.
func checkRule(pattern string) error {
	matcher, err := regexp.Compile(pattern)
	switch {
	case strings.Contains(pattern, "\b"):
		return fmt.Errorf(`%q has a backspace, which is what TOML makes of \b in double quotes; write the rule in single quotes`, pattern)
	case err != nil:
		return fmt.Errorf("'%s' is not a regular expression: %w", pattern, err)
	case matcher.MatchString(""):
		return fmt.Errorf("'%s' matches the empty text; a rule must need at least one character, and '.' matches every command", pattern)
	}
	return nil
}

func check(_ *pdk.Task, r abi.FilterRequest) (abi.Verdict, error) {
	if pattern, found := firstMatch(settings.Deny, r.Texts); found {
		return pdk.Refuse("it matches the deny rule '%s'", pattern), nil
	}
	if pattern, found := firstMatch(settings.Hold, r.Texts); found {
		verdict := pdk.Hold("it matches the hold rule '%s'", pattern)
		verdict.Timeout = settings.HoldTimeout
		return verdict, nil
	}
	return abi.Verdict{}, nil
}

// compiled saves work, and an instance can do without it.
var compiled = map[string]*regexp.Regexp{}

func firstMatch(patterns []string, texts []abi.RunText) (pattern string, found bool) {
	for _, pattern := range patterns {
		if compiled[pattern] == nil {
			compiled[pattern] = regexp.MustCompile(eachLine(pattern)) // setup has checked it
		}
		if slices.ContainsFunc(texts, func(t abi.RunText) bool { return compiled[pattern].MatchString(t.Text) }) {
			return pattern, true
		}
	}
	return "", false
}
