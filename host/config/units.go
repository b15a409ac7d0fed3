package config

import (
	"encoding/json"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandhost/sandhost/abi/rules"
)

// Size is a number of bytes: in TOML a whole number, or text such as "64 MiB".
type Size int64

// UnmarshalTOML decodes a TOML value.
func (s *Size) UnmarshalTOML(value any) error {
	size, err := rules.ParseSize(value)
	if err == nil {
		*s = Size(size)
	}
	return err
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

// UnmarshalTOML decodes a TOML value.
func (d *Duration) UnmarshalTOML(value any) error {
	duration, err := rules.ParseDuration(value)
	if err == nil {
		*d = Duration(duration)
	}
	return err
}

// UnmarshalJSON decodes what UnmarshalTOML does.
func (d *Duration) UnmarshalJSON(data []byte) error { return fromJSON(data, d.UnmarshalTOML) }

// MarshalJSON gives seconds.
func (d Duration) MarshalJSON() ([]byte, error) { return json.Marshal(time.Duration(d).Seconds()) }

func (d Duration) String() string { return time.Duration(d).String() }
