package rules

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	// spelledBytes keeps the letters that abbreviate "megabytes" or "gibibyte".
	spelledBytes = regexp.MustCompile(`(?:([kmgt])(?:ilo|ega|iga|era)|([kmgt])[ie]b(i))?bytes?$`)
	// partOfAByte is a size whose unit was left out, or whose point groups digits.
	partOfAByte = regexp.MustCompile(`\.\d*\s*b?$`)
	// sizeText has no comma, which could group digits or mark decimals.
	sizeText = regexp.MustCompile(`^([\d.]+)[\s\pZ]*(?:([kmgtpe])(i)?)?b?$`)
)

// ParseSize reads a number of bytes from a TOML value: a whole number, or text such as "64 MiB".
func ParseSize(value any) (int64, error) {
	switch v := value.(type) {
	case int64:
		if v >= 0 {
			return v, nil
		}
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < 1<<62 {
			return ParseSize(int64(v))
		}
	case string:
		text := spelledBytes.ReplaceAllString(strings.ToLower(strings.TrimSpace(v)), "${1}${2}${3}b")
		if m := sizeText.FindStringSubmatch(text); m != nil && !partOfAByte.MatchString(text) {
			base := 1000.0
			if m[3] != "" {
				base = 1024
			}
			count, err := strconv.ParseFloat(m[1], 64)
			if size := count * math.Pow(base, float64(strings.Index(" kmgtpe", m[2]))); err == nil && size < math.MaxInt64 {
				return int64(size), nil
			}
		}
	}
	return 0, fmt.Errorf(`%#v is not a size; write one like "64 MiB" or "1.5 GB"`, value)
}

var (
	durationPart  = regexp.MustCompile(`^(\d*\.?\d+) ?([a-z]+)(?:,? and |, | ?)`)
	durationUnits = map[string]time.Duration{
		"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": 24 * time.Hour, "day": 24 * time.Hour,
		"w": 7 * 24 * time.Hour, "wk": 7 * 24 * time.Hour, "week": 7 * 24 * time.Hour,
	}
)

// ParseDuration reads a TOML value: a number of seconds, or text such as "30s", "1h30m" or "2 days".
func ParseDuration(value any) (time.Duration, error) {
	seconds := -1.0
	switch v := value.(type) {
	case int64:
		seconds = float64(v)
	case float64:
		seconds = v
	case string:
		seconds = parseSeconds(strings.Join(strings.Fields(strings.ToLower(v)), " "))
	}
	if valid := seconds >= 0 && seconds < math.MaxInt64/1e9; !valid {
		return 0, fmt.Errorf(`%#v is not a duration; write one like "30s", "5 min" or "1h30m"`, value)
	}
	return time.Duration(math.Round(seconds * 1e9)), nil
}

// parseSeconds returns -1 for text that is not a duration.
func parseSeconds(text string) float64 {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		return seconds
	}
	for total := 0.0; ; {
		m := durationPart.FindStringSubmatch(text)
		if m == nil {
			return -1
		}
		unit, ok := durationUnits[m[2]]
		if !ok {
			unit, ok = durationUnits[strings.TrimSuffix(m[2], "s")]
		}
		count, err := strconv.ParseFloat(m[1], 64)
		if !ok || err != nil {
			return -1
		}
		total += count * unit.Seconds()
		if text = text[len(m[0]):]; text == "" {
			return total
		}
	}
}
