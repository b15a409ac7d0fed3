package jq

import (
	"math"
	"strings"
	"time"

	"github.com/itchyny/timefmt-go"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
)

func (m *machine) addNumberNatives(natives map[string]native) {
	add := func(name string, f func(float64) any) {
		natives[name+"/0"] = func(in any, _ []any) (any, error) {
			if n, ok := toNumber(in); ok {
				return f(n), nil
			}
			return nil, throw("%s number required", m.describe(in))
		}
	}
	for name, f := range map[string]func(float64) float64{
		"floor": math.Floor, "ceil": math.Ceil, "round": math.Round, "trunc": math.Trunc, "rint": math.RoundToEven, "nearbyint": math.RoundToEven,
		"fabs": math.Abs, "sqrt": math.Sqrt, "cbrt": math.Cbrt, "exp": math.Exp, "exp2": math.Exp2, "expm1": math.Expm1, "tgamma": math.Gamma,
		"exp10": func(n float64) float64 { return math.Pow(10, n) }, "log": math.Log, "log2": math.Log2, "log10": log10, "log1p": math.Log1p,
		"logb": math.Logb, "sin": math.Sin, "cos": math.Cos, "tan": math.Tan, "asin": math.Asin, "acos": math.Acos, "atan": math.Atan,
		"sinh": math.Sinh, "cosh": math.Cosh, "tanh": math.Tanh, "asinh": math.Asinh, "acosh": math.Acosh, "atanh": math.Atanh,
		"erf": math.Erf, "erfc": math.Erfc, "j0": math.J0, "j1": math.J1, "y0": math.Y0, "y1": math.Y1,
	} {
		add(name, func(n float64) any { return f(n) })
	}
	add("frexp", func(n float64) any { fraction, power := math.Frexp(n); return []any{fraction, float64(power)} })
	add("modf", func(n float64) any { whole, fraction := math.Modf(n); return []any{fraction, whole} })
	add("significand", func(n float64) any { fraction, _ := math.Frexp(n); return 2 * fraction })
	add("lgamma", func(n float64) any { logarithm, _ := math.Lgamma(n); return logarithm })
	natives["gamma/0"] = natives["lgamma/0"]
	for name, f := range map[string]func(float64) bool{
		"isnan/0": math.IsNaN, "isinfinite/0": func(n float64) bool { return math.IsInf(n, 0) },
		"isnormal/0": func(n float64) bool { return math.Abs(n) >= 0x1p-1022 && !math.IsInf(n, 0) },
	} {
		natives[name] = func(in any, _ []any) (any, error) { n, _ := toNumber(in); return f(n), nil }
	}
	for name, f := range map[string]func(a, b float64) float64{
		"pow": math.Pow, "atan2": math.Atan2, "fmod": math.Mod, "fmin": math.Min, "fmax": math.Max, "hypot": math.Hypot, "copysign": math.Copysign,
		"fdim": math.Dim, "drem": math.Remainder, "remainder": math.Remainder, "nextafter": math.Nextafter,
		"ldexp": func(a, b float64) float64 { return math.Ldexp(a, integer(b)) },
	} {
		natives[name+"/2"] = func(_ any, args []any) (any, error) {
			a, numeric := toNumber(args[0])
			if b, ok := toNumber(args[1]); ok && numeric {
				return f(a, b), nil
			}
			return nil, throw("%s and %s: number required", m.describe(args[0]), m.describe(args[1]))
		}
	}
	natives["nan/0"] = func(any, []any) (any, error) { return math.NaN(), nil }
	natives["infinite/0"] = func(any, []any) (any, error) { return math.Inf(1), nil }
	natives["tonumber/0"] = func(in any, _ []any) (any, error) {
		if s, ok := in.(string); ok {
			if n, ok := parseNumber(strings.TrimSpace(s)); ok {
				return n, nil
			}
		} else if typeOf(in) == "number" {
			return in, nil
		}
		return nil, throw("%s cannot be parsed as a number", m.describe(in))
	}
}

// log10 is exact for powers of ten, as C's is and Go's is not.
func log10(n float64) float64 {
	if whole := math.Round(math.Log10(n)); math.Abs(whole) < 300 && math.Pow10(int(whole)) == n {
		return whole
	}
	return math.Log10(n)
}

func (m *machine) addTimeNatives(natives map[string]native) {
	natives["now/0"] = func(any, []any) (any, error) { return float64(time.Now().UnixMicro()) / 1e6, nil }
	add := func(name string, local bool, f func(t time.Time, args []any) any) {
		natives[name] = func(in any, args []any) (any, error) {
			zone := time.UTC
			if local {
				zone = datetime.Zone(m.call.Getenv("TZ"))
			}
			if t, ok := toTime(in, zone); ok {
				return f(t, args), nil
			}
			return nil, throw("%s requires parsed datetime inputs", name[:len(name)-2])
		}
	}
	format := func(t time.Time, args []any) any {
		const widest = 1 << 10 // of one conversion
		layout := m.toText(args[0])
		m.allocate(len(layout) + widest*strings.Count(layout, "%"))
		return timefmt.Format(t, layout)
	}
	add("mktime/0", false, func(t time.Time, _ []any) any { return float64(t.Unix()) })
	add("gmtime/0", false, brokenDown)
	add("localtime/0", true, brokenDown)
	add("strftime/1", false, format)
	add("strflocaltime/1", true, format)
	natives["strptime/1"] = on(m, "is not a string, as strptime needs", func(s string, args []any) (any, error) {
		t, err := timefmt.Parse(s, m.toText(args[0]))
		if err != nil {
			return nil, throw("date %.100q does not match format %.100q", s, m.toText(args[0]))
		}
		return brokenDown(t.UTC(), nil), nil
	})
}

func brokenDown(t time.Time, _ []any) any {
	parts := each([]int{t.Year(), int(t.Month()) - 1, t.Day(), t.Hour(), t.Minute(), 0, int(t.Weekday()), t.YearDay() - 1}, func(n int) any { return float64(n) })
	parts[5] = float64(t.Second()) + float64(t.Nanosecond())/1e9
	return parts
}

func toTime(v any, zone *time.Location) (time.Time, bool) {
	if n, ok := toNumber(v); ok {
		return time.Unix(int64(integer(math.Floor(n))), int64(integer((n-math.Floor(n))*1e9))).In(zone), true
	}
	list, _ := v.([]any)
	var parts [6]int
	for i := range min(len(list), len(parts)) {
		n, ok := toNumber(list[i])
		if parts[i] = integer(n); !ok {
			return time.Time{}, false
		}
	}
	return time.Date(parts[0], time.Month(parts[1]+1), parts[2], parts[3], parts[4], parts[5], 0, zone), len(list) >= len(parts)
}
