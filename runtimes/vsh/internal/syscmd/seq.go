package syscmd

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// maxDigits bounds a number, before and after its point.
const maxDigits = 4000

func seqTool() gnu.Tool {
	return gnu.Tool{
		Name: "seq", Usage: "[OPTION]... [FIRST [STEP]] LAST", About: "Print a sequence of numbers.", MinOperands: 1, Run: seq,
		Flags: "+ f|format= s|separator= w|equal-width",
		Rewrite: func(args []string) []string {
			for i := 0; i < len(args) && len(args[i]) > 1 && args[i][0] == '-' && args[i] != "--"; i++ {
				if gnu.Span(args[i][1:], gnu.Digits+".") > 0 {
					return slices.Insert(args, i, "--")
				} else if slices.Contains([]string{"-s", "-f", "-ws", "--separator", "--format"}, args[i]) {
					i++
				}
			}
			return args
		},
	}
}

// decimal is exact, so that 0.1 steps land on their end. Its value is nil if it is infinite.
type decimal struct {
	value         *big.Rat
	places, whole int
	negative      bool
}

func parseDecimal(text string) (d decimal, err error) {
	err = fmt.Errorf("invalid floating point argument: ‘%s’", text)
	text = strings.TrimPrefix(strings.TrimLeft(strings.ToLower(text), " "), "+")
	unsigned, negative := strings.CutPrefix(text, "-")
	if d.negative = negative; unsigned == "inf" || unsigned == "infinity" {
		return d, nil
	}
	if n, hexErr := strconv.ParseInt(text, 0, 64); hexErr == nil && strings.HasPrefix(unsigned, "0x") {
		return parseDecimal(strconv.FormatInt(n, 10))
	}
	mantissa, power, scientific := strings.Cut(unsigned, "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	exponent, exponentErr := strconv.Atoi(power)
	digits := whole + fraction
	if scientific && exponentErr != nil || digits == "" || gnu.Span(digits, gnu.Digits) < len(digits) || len(digits) > maxDigits || exponent > maxDigits || exponent < -maxDigits {
		return d, err
	}
	d.value, _ = new(big.Rat).SetString(text)
	d.places, d.whole = max(len(fraction)-exponent, 0), max(len(whole)+exponent, 1)+len(text)-len(unsigned)
	return d, nil
}

// scaled rounds towards where the sequence comes from.
func scaled(value *big.Rat, scale *big.Int, rising bool) *big.Int {
	n, rest := new(big.Int).DivMod(new(big.Int).Mul(value.Num(), scale), value.Denom(), new(big.Int))
	if !rising && rest.Sign() != 0 {
		n.Add(n, big.NewInt(1))
	}
	return n
}

func seq(r *gnu.Run) (err error) {
	texts := map[int][]string{1: {"1", "1"}, 2: {r.Operands[0], "1"}, 3: r.Operands[:len(r.Operands)-1]}[len(r.Operands)]
	if texts == nil {
		return fmt.Errorf("extra operand ‘%s’", r.Operands[3])
	}
	var numbers [3]decimal
	for i, text := range append(texts, r.Operands[len(r.Operands)-1]) {
		if numbers[i], err = parseDecimal(text); err != nil {
			return err
		}
	}
	first, step, last := numbers[0], numbers[1], numbers[2]
	switch {
	case first.value == nil || step.value == nil:
		return errors.New("only the last number may be infinite")
	case step.value.Sign() == 0:
		return fmt.Errorf("invalid Zero increment value: ‘%s’", texts[1])
	case r.Has("f") && r.Has("w"):
		return errors.New("format string may not be specified when printing equal width strings")
	case last.value == nil && last.negative != step.negative:
		return nil
	}
	s := sequence{Run: r, places: max(first.places, step.places), separator: r.Get("s", "\n")}
	s.scale = new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(s.places)), nil)
	if r.Has("w") {
		s.width = max(first.whole, last.whole)
	}
	if format, given := r.Value("f"); given {
		if s.format, err = floatFormat(format); err != nil {
			return err
		}
	}
	var end *big.Int
	if last.value != nil {
		end = scaled(last.value, s.scale, !step.negative)
	}
	s.run(scaled(first.value, s.scale, true), scaled(step.value, s.scale, true), end)
	return nil
}

type sequence struct {
	*gnu.Run
	separator, format string
	// width is that of the part before the point.
	places, width int
	scale         *big.Int
}

func (s *sequence) run(n, step, end *big.Int) {
	const batch = 16 << 10
	var out, digits []byte
	count := 0
	if small := max(n.BitLen(), step.BitLen()) < 62 && end != nil && end.BitLen() < 62; small && s.places == 0 && s.width == 0 && s.format == "" {
		for i, by, last := n.Int64(), step.Int64(), end.Int64(); by > 0 && i <= last || by < 0 && i >= last; i += by {
			if count++; count > 1 {
				out = append(out, s.separator...)
			}
			if out = strconv.AppendInt(out, i, 10); len(out) > batch && !s.emit(&out) {
				return
			}
		}
	} else {
		for ; end == nil || n.Cmp(end) != step.Sign(); n.Add(n, step) {
			if count++; count > 1 {
				out = append(out, s.separator...)
			}
			digits = n.Append(digits[:0], 10)
			if out = s.append(out, digits); len(out) > batch && !s.emit(&out) {
				return
			}
		}
	}
	if s.emit(&out) && count > 0 {
		s.Print("\n")
	}
}

func (s *sequence) emit(out *[]byte) bool {
	_, _ = s.Out.Write(*out) // which Err reports
	*out = (*out)[:0]
	return s.Err() == nil
}

func (s *sequence) append(out, digits []byte) []byte {
	if s.format != "" {
		value, _ := strconv.ParseFloat(fmt.Sprintf("%se-%d", digits, s.places), 64) // too large a one is infinite
		return fmt.Appendf(out, s.format, value)
	}
	width := s.width
	if digits[0] == '-' {
		out, digits, width = append(out, '-'), digits[1:], width-1
	}
	for range max(width, 1) + s.places - len(digits) {
		out = append(out, '0')
	}
	if out = append(out, digits...); s.places > 0 {
		out = slices.Insert(out, len(out)-s.places, '.')
	}
	return out
}

// floatFormat checks that a format has one conversion of a float, and returns it for package fmt.
func floatFormat(format string) (string, error) {
	plain := strings.ReplaceAll(format, "%%", "__")
	start := strings.IndexByte(plain, '%')
	end := start + 1 + gnu.Span(plain[start+1:], "-+ #0'")
	width := gnu.Span(plain[end:], gnu.Digits)
	end += width
	precision := 0
	if strings.HasPrefix(plain[end:], ".") {
		precision = 1 + gnu.Span(plain[end+1:], gnu.Digits)
	}
	if end += precision; strings.Count(plain, "%") != 1 || gnu.Span(plain[end:], "eEfFgG") == 0 || max(width, precision) > 4 {
		return "", fmt.Errorf("format ‘%s’ must have one directive, of %%e, %%f and %%g", format)
	}
	conversion := strings.ReplaceAll(format[start:end], "'", "")
	if precision == 0 {
		conversion += ".6"
	}
	return format[:start] + conversion + format[end:], nil
}
