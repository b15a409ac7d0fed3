package awk

import (
	"cmp"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/itchyny/timefmt-go"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
)

const builtinNames = " length substr index split sub gsub gensub match sprintf tolower toupper int sqrt exp log sin cos atan2 rand srand " +
	"system close fflush asort asorti systime strftime mktime strtonum and or xor lshift rshift isarray "

// missingFunctions are gawk's. Before a space and a parenthesis they would pass for variables.
const missingFunctions = " typeof patsplit compl mkbool bindtextdomain dcgettext dcngettext "

func arity(name string) (least, most int) {
	switch name {
	case "rand", "systime":
		return 0, 0
	case "length", "srand", "fflush":
		return 0, 1
	case "strftime":
		return 0, 3
	case "mktime":
		return 1, 2
	case "index", "atan2", "lshift", "rshift", "and", "or", "xor":
		return 2, 2
	case "substr", "split", "sub", "gsub", "match":
		return 2, 3
	case "gensub":
		return 3, 4
	case "asort", "asorti":
		return 1, 3
	case "sprintf":
		return 1, math.MaxInt
	}
	return 1, 1
}

func (c *compiler) builtin(n *node) func() value {
	if least, most := arity(n.text); len(n.args) < least || len(n.args) > most {
		c.fail("wrong number of arguments in a call of %s", n.text)
	}
	switch n.text {
	case "length", "isarray":
		return c.length(n)
	case "split":
		return c.split(n.args)
	case "sub", "gsub":
		return c.substitute(n.args, n.text == "gsub")
	case "gensub":
		return c.gensub(n.args)
	case "match":
		return c.match(n.args)
	case "asort", "asorti":
		return c.sort(n.args, n.text == "asorti")
	}
	m, args, f := c.machine, each(n.args, c.value), c.plainBuiltin(n.text)
	return func() value { return f(m.arguments(args)) }
}

// plainBuiltin returns a function that needs only the values of its arguments.
func (m *machine) plainBuiltin(name string) func([]value) value {
	maths := map[string]func(float64) float64{"int": math.Trunc, "sqrt": math.Sqrt, "exp": math.Exp, "log": math.Log, "sin": math.Sin, "cos": math.Cos}
	bits := map[string]func(a, b uint64) uint64{
		"and": func(a, b uint64) uint64 { return a & b }, "or": func(a, b uint64) uint64 { return a | b }, "xor": func(a, b uint64) uint64 { return a ^ b },
		"lshift": func(a, b uint64) uint64 { return a << b }, "rshift": func(a, b uint64) uint64 { return a >> b },
	}
	if f := maths[name]; f != nil {
		return func(a []value) value { return number(f(a[0].number())) }
	} else if f := bits[name]; f != nil {
		return func(a []value) value {
			return number(float64(f(uint64(integer(a[0].number())), uint64(integer(a[1].number())))))
		}
	}
	return map[string]func([]value) value{
		"atan2":   func(a []value) value { return number(math.Atan2(a[0].number(), a[1].number())) },
		"rand":    func([]value) value { return number(m.random.Float64()) },
		"systime": func([]value) value { return number(float64(time.Now().Unix())) },
		"tolower": func(a []value) value { return text(m.mapCase(m.text(a[0]), unicode.ToLower)) },
		"toupper": func(a []value) value { return text(m.mapCase(m.text(a[0]), unicode.ToUpper)) },
		"sprintf": func(a []value) value { return text(m.finish(m.format(m.scratch[:0], m.text(a[0]), a[1:]))) },
		"close":   func(a []value) value { return number(float64(m.closeNamed(m.text(a[0])))) },
		"index": func(a []value) value {
			s := m.foldCase(m.text(a[0]))
			if at := strings.Index(s, m.foldCase(m.text(a[1]))); at >= 0 {
				return number(float64(1 + m.characters(s[:at])))
			}
			return number(0)
		},
		"system": func(a []value) value {
			m.flushAll()
			return number(float64(m.shell(m.text(a[0]), command.Child{Env: m.environment()})))
		},
		"fflush": m.fflush, "substr": m.substr, "srand": m.srand, "strftime": m.strftime, "mktime": m.mktime, "strtonum": strtonum,
	}[name]
}

func (c *compiler) length(n *node) func() value {
	m, subject, asked := c.machine, &node{op: "$", args: []*node{{op: tokenNumber, text: "0"}}}, n.text == "isarray"
	if len(n.args) > 0 {
		subject = n.args[0]
	}
	if !c.hasCell(subject) {
		s := c.string(subject)
		return func() value { return number(float64(m.characters(s())) * truth(!asked)) }
	}
	variable := c.cell(subject)
	return func() value {
		v := variable()
		if asked {
			return number(truth(v.array != nil))
		} else if v.array != nil {
			return number(float64(v.array.count))
		}
		return number(float64(m.characters(m.text(v.value))))
	}
}

func (m *machine) substr(a []value) value {
	s, from, length := m.text(a[0]), integer(a[1].number()), 1<<61
	if len(a) > 2 {
		length = integer(a[2].number())
	}
	if from < 1 && m.dialect != gawk { // gawk counts the length from the first character
		length += from - 1
	}
	start := m.skip(s, from-1)
	return value{s: s[start : start+m.skip(s[start:], length)], kind: textual, part: true}
}

func (m *machine) fflush(a []value) value {
	if m.flushAll(); len(a) > 0 {
		if name := m.text(a[0]); name != "" && name != "/dev/stdout" && name != "/dev/stderr" && m.outputs[name] == nil {
			return number(-1)
		}
	}
	return number(0)
}

func (m *machine) srand(a []value) value {
	previous := m.seed
	if m.seed = float64(time.Now().Unix()); len(a) > 0 {
		m.seed = a[0].number()
	}
	m.random = rand.New(rand.NewPCG(math.Float64bits(m.seed), 0))
	return number(previous)
}

// prefixedLength measures the hexadecimal or octal number with which s starts.
func prefixedLength(s string) int {
	if len(s) < 2 || s[0] != '0' {
		return 0
	} else if s[1]|0x20 == 'x' {
		if n := len(s) - len(strings.TrimLeft(s[2:], digits+"abcdefABCDEF")); n > 2 {
			return n
		}
	} else if n := len(s) - len(strings.TrimLeft(s, "01234567")); n == numberLength(s) {
		return n
	}
	return 0
}

func strtonum(a []value) value {
	if s := strings.TrimSpace(a[0].s); prefixedLength(s) > 0 {
		whole, _ := new(big.Int).SetString(s[:min(prefixedLength(s), 400)], 0) // a longer one is infinite all the same
		n, _ := whole.Float64()
		return number(n)
	}
	return number(a[0].number())
}

func (m *machine) zone() *time.Location { return datetime.Zone(m.call.Getenv("TZ")) }

func (m *machine) strftime(a []value) value {
	const widest = 1 << 10 // of one conversion
	format, when := cmp.Or(m.setting("strftime"), defaultTimeFormat), time.Now()
	if len(a) > 0 {
		format = m.text(a[0])
	}
	if len(a) > 1 {
		when = time.Unix(int64(integer(a[1].number())), 0)
	}
	if when = when.UTC(); len(a) < 3 || !a[2].isTrue() {
		when = when.In(m.zone())
	}
	m.Allocate(widest * strings.Count(format, "%"))
	return text(timefmt.Format(when, format))
}

func (m *machine) mktime(a []value) value {
	parts := each(strings.Fields(m.text(a[0])), func(s string) int { return integer(text(s).number()) })
	if len(parts) < 6 {
		return number(-1)
	}
	zone := m.zone()
	if len(a) > 1 && a[1].isTrue() {
		zone = time.UTC
	}
	return number(float64(time.Date(parts[0], time.Month(parts[1]), parts[2], parts[3], parts[4], parts[5], 0, zone).Unix()))
}

func (c *compiler) sort(args []*node, byKey bool) func() value {
	m, source, target, order := c.machine, c.array(args[0]), c.array(args[min(1, len(args)-1)]), func() string { return "@val_type_asc" }
	if len(args) > 2 {
		order = c.string(args[2])
	} else if byKey {
		order = func() string { return "@ind_str_asc" }
	}
	return func() value {
		how := order()
		_, a := holding(m, text(how), source)
		sorted := each(m.keys(a, how), func(k key) value {
			if byKey {
				return text(k.String())
			}
			return a.find(k).value
		})
		at := len(m.stack)
		m.stack = append(m.stack, sorted...)
		m.fill(target(), len(sorted), func(i int) value { return m.stack[at+i] })
		m.stack = slices.Delete(m.stack, at, len(m.stack))
		return number(float64(len(sorted)))
	}
}
