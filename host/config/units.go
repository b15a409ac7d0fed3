package config

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Size is a number of bytes: in TOML a whole number, or text such as "64 MiB".
type Size int64

var (
	// spelledBytes keeps the letters that abbreviate "megabytes" or "gibibyte".
	spelledBytes = regexp.MustCompile(`(?:([kmgt])(?:ilo|ega|iga|era)|([kmgt])[ie]b(i))?bytes?$`)
	// partOfAByte is a size whose unit was left out, or whose point groups digits.
	partOfAByte = regexp.MustCompile(`\.\d*\s*b?$`)
)

// UnmarshalTOML decodes a TOML value.
func (s *Size) UnmarshalTOML(value any) error {
	switch v := value.(type) {
	case int64:
		if v >= 0 {
			*s = Size(v)
			return nil
		}
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < 1<<62 {
			return s.UnmarshalTOML(int64(v))
		}
	case string:
		// A comma could group digits or mark decimals, so it is refused.
		text := spelledBytes.ReplaceAllString(strings.ToLower(strings.TrimSpace(v)), "${1}${2}${3}b")
		n, err := humanize.ParseBytes(text)
		if err == nil && n <= math.MaxInt64 && !strings.Contains(v, ",") && !partOfAByte.MatchString(text) {
			*s = Size(n)
			return nil
		}
	}
	return fmt.Errorf(`%#v is not a size; write one like "64 MiB" or "1.5 GB"`, value)
}

// UnmarshalJSON decodes what UnmarshalTOML does.
func (s *Size) UnmarshalJSON(data []byte) error { return fromJSON(data, s.UnmarshalTOML) }

func fromJSON(data []byte, decode func(any) error) error {
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	if number, ok := value.(float64); ok && number == math.Trunc(number) && math.Abs(number) < 1<<62 {
		value = int64(number)
	}
	return decode(value)
}

func (s Size) String() string { return humanize.IBytes(uint64(s)) }

// Duration is a length of time: in TOML a number of seconds, or text such as
// "30s", "1h30m" or "2 days".
type Duration time.Duration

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

// UnmarshalTOML decodes a TOML value.
func (d *Duration) UnmarshalTOML(value any) error {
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
		return fmt.Errorf(`%#v is not a duration; write one like "30s", "5 min" or "1h30m"`, value)
	}
	*d = Duration(math.Round(seconds * 1e9))
	return nil
}

// UnmarshalJSON decodes what UnmarshalTOML does.
func (d *Duration) UnmarshalJSON(data []byte) error { return fromJSON(data, d.UnmarshalTOML) }

// MarshalJSON gives seconds.
func (d Duration) MarshalJSON() ([]byte, error) { return json.Marshal(time.Duration(d).Seconds()) }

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

func (d Duration) String() string { return time.Duration(d).String() }
