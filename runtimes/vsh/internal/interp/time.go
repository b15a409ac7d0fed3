package interp

import (
	"fmt"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// timed runs "time". No processor time is measured, so user and sys are zero.
func (sh *Shell) timed(c *script.Time) {
	start := time.Now()
	if c.Stmt == nil {
		sh.status = 0
	} else if sh.stmt(c.Stmt); sh.flow == stopped {
		return
	}
	elapsed := time.Since(start)
	format, ok := sh.lookup("TIMEFORMAT")
	if c.Posix {
		format = "real %2R\nuser %2U\nsys %2S"
	} else if !ok {
		format = "\nreal\t%3lR\nuser\t%3lU\nsys\t%3lS"
	}
	if format != "" {
		sh.warn(formatTimes(format, elapsed) + "\n")
	}
}

func formatTimes(format string, elapsed time.Duration) string {
	var b []byte
	for {
		text, spec, _ := strings.Cut(format, "%")
		if b = append(b, text...); spec == "" {
			return string(b)
		}
		digits := 3
		if isPositional(spec[:1]) {
			digits, spec = min(int(spec[0]-'0'), 3), spec[1:]
		}
		spec, long := strings.CutPrefix(spec, "l")
		var d time.Duration
		if strings.HasPrefix(spec, "R") {
			d = elapsed
		}
		switch format = spec[min(1, len(spec)):]; {
		case strings.HasPrefix(spec, "%"):
			b = append(b, '%')
		case long:
			b = fmt.Appendf(b, "%dm%.*fs", d/time.Minute, digits, (d % time.Minute).Seconds())
		default:
			b = fmt.Appendf(b, "%.*f", digits, d.Seconds())
		}
	}
}

// times has only zeros to show, since no processor time is measured.
func (sh *Shell) times([]string) int {
	sh.print(formatTimes("%lU %lS\n%lU %lS\n", 0))
	return 0
}
