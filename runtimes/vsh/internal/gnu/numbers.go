package gnu

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

const prefixes = "KMGTPE"

// ParseSize reads a count of bytes such as 10, 4K, 1MiB or 2GB.
func ParseSize(text string) (int64, bool) {
	digits := Span(text, Digits)
	n, err := strconv.ParseInt(text[:digits], 10, 64)
	suffix := text[digits:]
	if digits == 0 && suffix != "" {
		n, err = 1, nil
	}
	if err != nil || suffix == "" {
		return n, err == nil
	}
	base, power := map[string]int64{"": 1024, "iB": 1024, "B": 1000}[suffix[1:]], strings.IndexByte(prefixes, suffix[0]&^0x20)+1
	if suffix == "b" {
		base, power = 512, 1
	}
	if base == 0 || power == 0 {
		return 0, false
	}
	for range power {
		if n > math.MaxInt64/base {
			return 0, false
		}
		n *= base
	}
	return n, true
}

// CeilDiv divides, and rounds up.
func CeilDiv(n, unit int64) int64 { return n/unit + min(n%unit, 1) }

// Human rounds a size up to two or three digits. The base is 1000 or 1024.
func Human(n, base int64) string {
	if n < base {
		return strconv.FormatInt(n, 10)
	}
	unit, power := base, 0
	for CeilDiv(n, unit) >= base {
		unit, power = unit*base, power+1
	}
	prefix := prefixes[power : power+1]
	if base == 1000 && power == 0 {
		prefix = "k"
	}
	if tenths := n/unit*10 + CeilDiv(n%unit*10, unit); tenths < 100 {
		return fmt.Sprintf("%d.%d%s", tenths/10, tenths%10, prefix)
	}
	return strconv.FormatInt(CeilDiv(n, unit), 10) + prefix
}
