package textcmd

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func numfmtTool() tool {
	return tool{
		name: "numfmt", flags: "from= to= from-unit= to-unit= suffix= padding= format= round= invalid= field= header=? d|delimiter= grouping", run: numfmt,
		help: `[OPTION]... [NUMBER]...
Convert numbers, or a field of each line of stdin, to or from sizes such as 1.5K.
  --from=UNIT, --to=UNIT    none, si, iec or iec-i; --from also takes auto
  --from-unit=N, --to-unit=N, --suffix=TEXT, --padding=N, --format=%[-0][N][.N]f
  --round=METHOD            from-zero, towards-zero, up, down or nearest
  --invalid=MODE            abort at what is no number, or leave it as it is and fail, warn or ignore
  --field=N[-M][,...], --header[=N], -d, --delimiter=X
`}
}

const sizeLetters = "KMGTPEZY"

// numberFormat is numfmt's options.
type numberFormat struct {
	from, to, round  string
	fromUnit, toUnit *big.Rat
	suffix, invalid  string
	// These come from --format and --padding. precision is negative unless it is given.
	before, after        string
	padding, zeroPadding int
	precision            int
	syntax               *regexp.Regexp
}

func newNumberFormat(j *job) (f *numberFormat, err error) {
	f = &numberFormat{suffix: j.valueOr("suffix", ""), precision: -1, syntax: regexp.MustCompile(`^(-?(?:\d{1,33}|\d{0,33}\.(\d{1,33})))(?:([` + sizeLetters + `])(i?))?$`)}
	var errs [4]error
	f.from, errs[0] = gnu.Choose("from", j.valueOr("from", "none"), "none", "auto", "si", "iec", "iec-i")
	f.to, errs[1] = gnu.Choose("to", j.valueOr("to", "none"), "none", "si", "iec", "iec-i")
	f.round, errs[2] = gnu.Choose("round", j.valueOr("round", "from-zero"), "up", "down", "from-zero", "towards-zero", "nearest")
	f.invalid, errs[3] = gnu.Choose("invalid", j.valueOr("invalid", "abort"), "abort", "fail", "warn", "ignore")
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	for name, unit := range map[string]**big.Rat{"from-unit": &f.fromUnit, "to-unit": &f.toUnit} {
		*unit, _, err = (&numberFormat{from: "auto", syntax: f.syntax}).parse(unitWithNumber(j.valueOr(name, "1")))
		if err != nil || (*unit).Sign() <= 0 {
			return nil, fmt.Errorf("invalid unit size: ‘%s’", j.valueOr(name, ""))
		}
	}
	const widest = 9999
	if f.padding, err = j.intOr("padding", 0, -widest, "padding value"); err != nil {
		return nil, err
	}
	f.padding = min(f.padding, widest)
	format, given := j.Value("format")
	if !given {
		return f, nil
	}
	parts := regexp.MustCompile(`(?s)^((?:[^%]|%%)*)%[' ]*(0?)[' ]*(-?\d{0,4})(?:\.(\d{0,2}))?f((?:[^%]|%%)*)$`).FindStringSubmatch(format)
	if parts == nil {
		return nil, fmt.Errorf("invalid format ‘%s’, which must have one %%[0]['][-][N][.N]f", format)
	}
	f.before, f.after = strings.ReplaceAll(parts[1], "%%", "%"), strings.ReplaceAll(parts[5], "%%", "%")
	width, _ := strconv.Atoi(parts[3]) // none is 0
	if parts[2] != "" && width > 0 {
		f.zeroPadding = width
	} else {
		f.padding = cmp.Or(width, f.padding)
	}
	if parts[4] != "" {
		f.precision, _ = strconv.Atoi(parts[4])
	}
	return f, nil
}

// unitWithNumber reads the unit "K" as "1K".
func unitWithNumber(unit string) string {
	if unit != "" && !isDigit(unit[0]) {
		return "1" + unit
	}
	return unit
}

func numfmt(j *job) error {
	f, err := newNumberFormat(j)
	if err != nil {
		return err
	}
	wanted, err := fieldSet(j.valueOr("field", "1"))
	if err != nil {
		return err
	}
	header := 0
	if lines, given := j.Value("header"); given {
		if header, err = strconv.Atoi(cmp.Or(lines, "1")); err != nil || header < 1 {
			return fmt.Errorf("invalid header value ‘%s’", lines)
		}
	}
	var outcome error
	invalid := func(err error) (goOn bool) {
		if f.invalid != "ignore" {
			j.Warnf("%s", err)
		}
		if f.invalid == "abort" || f.invalid == "fail" {
			outcome = command.Exit(2)
		}
		return f.invalid != "abort"
	}
	convert := func(line string, terminated bool) error {
		if !f.convertLine(j, line, wanted, invalid) {
			return outcome
		}
		if terminated {
			j.out.char('\n')
		}
		return nil
	}
	if len(j.Operands) == 0 {
		err := j.eachLine(func(line []byte, terminated bool) error {
			if header--; header >= 0 {
				j.out.line(line, '\n')
				return nil
			}
			return convert(string(line), terminated)
		})
		return cmp.Or(err, outcome)
	}
	for _, operand := range j.Operands {
		if err := convert(operand, true); err != nil {
			return err
		}
	}
	return outcome
}

// fieldSet parses a list such as 1,3-5,7-.
func fieldSet(list string) (func(field int) bool, error) {
	var ranges [][2]int
	for part := range strings.SplitSeq(list, ",") {
		first, last, isRange := strings.Cut(part, "-")
		if !isRange {
			last = first
		}
		low, badLow := strconv.Atoi(cmp.Or(first, "1"))
		high, badHigh := strconv.Atoi(cmp.Or(last, strconv.Itoa(huge)))
		if part == "" || badLow != nil || badHigh != nil || low < 1 || high < low {
			return nil, fmt.Errorf("invalid field value ‘%s’", part)
		}
		ranges = append(ranges, [2]int{low, high})
	}
	return func(field int) bool {
		return slices.ContainsFunc(ranges, func(r [2]int) bool { return r[0] <= field && field <= r[1] })
	}, nil
}

// convertLine keeps a field's width where blanks come before it. It returns false as soon as invalid does.
func (f *numberFormat) convertLine(j *job, line string, wanted func(int) bool, invalid func(error) bool) bool {
	delimiter, delimited := j.Value("d")
	for number, more := 1, true; more; number++ {
		var field string
		if delimited && delimiter != "" {
			field, line, more = strings.Cut(line, delimiter)
		} else {
			blanks := gnu.Span(line, " \t")
			end := blanks + strings.IndexAny(line[blanks:]+" ", " \t")
			field, line, more, delimiter = line[:end], line[min(end+1, len(line)):], end < len(line), " "
		}
		if wanted(number) {
			text, padding := strings.TrimLeft(field, " \t"), f.padding
			if padding == 0 && !delimited && (text != field || number > 1) {
				padding = len(field)
			}
			value, precision, err := f.parse(strings.TrimSuffix(text, f.suffix))
			if err == nil {
				value.Quo(value.Mul(value, f.fromUnit), f.toUnit)
				field = fmt.Sprintf("%s%*s%s", f.before, padding, f.format(value, precision)+f.suffix, f.after)
			} else if !invalid(err) {
				return false
			}
		}
		j.out.text(field)
		if more {
			j.out.text(delimiter)
		}
	}
	return true
}

// parse also returns how many decimals the number has.
func (f *numberFormat) parse(text string) (value *big.Rat, decimals int, err error) {
	parts := f.syntax.FindStringSubmatch(text)
	if parts == nil {
		return nil, 0, fmt.Errorf("invalid number: ‘%s’", text)
	}
	value, _ = new(big.Rat).SetString(parts[1])
	letter, binary := parts[3], parts[4] != ""
	switch {
	case letter == "":
		return value, len(parts[2]), nil
	case f.from == "none":
		return nil, 0, fmt.Errorf("rejecting suffix in input: ‘%s’ (consider using --from)", text)
	case f.from != "auto" && binary != (f.from == "iec-i"):
		return nil, 0, fmt.Errorf("invalid suffix in input ‘%s’ for --from=%s", text, f.from)
	}
	base := int64(1000)
	if binary || f.from == "iec" {
		base = 1024
	}
	for range strings.Index(sizeLetters, letter) + 1 {
		value.Mul(value, big.NewRat(base, 1))
	}
	return value, 0, nil
}

func (f *numberFormat) format(value *big.Rat, decimals int) string {
	if f.precision >= 0 {
		decimals = f.precision
	}
	if f.to == "none" {
		return f.digits(f.rounded(value, decimals), decimals)
	}
	base, power := big.NewRat(map[bool]int64{true: 1000, false: 1024}[f.to == "si"], 1), 0
	under := func(limit *big.Rat) bool { return new(big.Rat).Abs(value).Cmp(limit) < 0 }
	scale := func() {
		for ; !under(base) && power < len(sizeLetters); power++ {
			value.Quo(value, base)
		}
	}
	// Unless the format says otherwise, a size below ten has one decimal.
	usual := func() int { return map[bool]int{true: 1}[under(big.NewRat(10, 1))] }
	scale()
	if f.precision >= 0 {
		value = f.rounded(value, min(3*power, f.precision))
	} else {
		value = f.rounded(value, usual())
	}
	scale()
	if f.precision < 0 {
		decimals = min(usual(), power)
	}
	if power == 0 {
		return f.digits(value, decimals)
	}
	return f.digits(value, decimals) + sizeLetters[power-1:power] + map[string]string{"iec-i": "i"}[f.to]
}

func (f *numberFormat) digits(value *big.Rat, decimals int) string {
	return fmt.Sprintf("%0*.*f", f.zeroPadding, decimals, new(big.Float).SetPrec(512).SetRat(value))
}

func (f *numberFormat) rounded(value *big.Rat, decimals int) *big.Rat {
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(decimals)), nil)
	whole, rest := new(big.Int).QuoRem(new(big.Int).Mul(value.Num(), unit), value.Denom(), new(big.Int))
	sign := rest.Sign()
	half := rest.Lsh(rest.Abs(rest), 1).Cmp(value.Denom()) >= 0
	if map[string]bool{"from-zero": true, "up": sign > 0, "down": sign < 0, "nearest": half}[f.round] {
		whole.Add(whole, big.NewInt(int64(sign)))
	}
	return new(big.Rat).SetFrac(whole, unit)
}
