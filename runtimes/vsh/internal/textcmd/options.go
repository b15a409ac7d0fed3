package textcmd

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

func (j *job) atMostOperands(n int) error {
	if len(j.Operands) > n {
		return fmt.Errorf("extra operand ‘%s’", j.Operands[n])
	}
	return nil
}

// valueOr returns an option's value, or fallback.
func (j *job) valueOr(name, fallback string) string {
	if value, given := j.Value(name); given {
		return value
	}
	return fallback
}

// huge stands for every number that is larger, and leaves room to add to it.
const huge = math.MaxInt / 4

// intOr returns an option's value, which must be at least lowest. An error calls it what.
func (j *job) intOr(name string, fallback, lowest int, what string) (int, error) {
	value, given := j.Value(name)
	if !given {
		return fallback, nil
	}
	n, err := strconv.Atoi(strings.TrimLeft(value, " \t"))
	if err != nil && !errors.Is(err, strconv.ErrRange) || n < lowest {
		return 0, fmt.Errorf("invalid %s: ‘%s’", what, value)
	}
	return min(n, huge), nil
}

// leadingNumber splits the digits from the start of s. Without any, n is -1.
func leadingNumber(s string) (n int, rest string) {
	if rest = strings.TrimLeft(s, "0123456789"); len(rest) == len(s) {
		return -1, s
	}
	n, _ = strconv.Atoi(s[:len(s)-len(rest)]) // out of range, it gives the largest
	return min(n, huge), rest
}

// parseSize parses a count with a suffix such as b, K, KB or KiB.
func parseSize(s string) (int, bool) {
	n, suffix := leadingNumber(strings.TrimLeft(s, " \t"))
	if n < 0 || suffix == "" {
		return n, n >= 0
	}
	base, power := 1024, strings.IndexByte("KMGTPEZY", suffix[0])+1
	switch {
	case suffix == "b":
		base, power = 512, 1
	case suffix[1:] == "B":
		base = 1000
	case suffix[1:] != "" && suffix[1:] != "iB":
		return 0, false
	}
	power = max(power, strings.IndexByte("km", suffix[0])+1)
	for range power {
		n = min(n, huge/base) * base
	}
	return n, power > 0
}

// digitsMean rewrites an argument such as -8 to the given option with that value.
func digitsMean(option string) func([]string) []string {
	return func(args []string) []string {
		args = slices.Clone(args)
		for i, arg := range args {
			if arg == "--" {
				break
			}
			if len(arg) > 1 && arg[0] == '-' && isDigit(arg[1]) && (i == 0 || args[i-1] != option) {
				args[i] = option + arg[1:]
			}
		}
		return args
	}
}
