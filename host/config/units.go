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

// UnmarshalTOML decodes a TOML value.
func (s *Size) UnmarshalTOML(value any) error {
	switch v := value.(type) {
	case int64:
		if v >= 0 {
			*s = Size(v)
			return nil
		}
	case string:
		// A comma could group digits or mark decimals, so it is refused.
		if n, err := humanize.ParseBytes(strings.TrimSpace(v)); err == nil && n <= math.MaxInt64 && !strings.Contains(v, ",") {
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
	durationPart  = regexp.MustCompile(`^\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*`)
	durationUnits = map[string]time.Duration{
		"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": 24 * time.Hour, "day": 24 * time.Hour,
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
		seconds = parseSeconds(strings.ToLower(v))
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
	if seconds, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil {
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
