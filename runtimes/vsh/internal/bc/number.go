package bc

import (
	"errors"
	"fmt"
	"math/big"
	"strings"
)

// maxDigits bounds a number, since one operation on it cannot be interrupted.
const maxDigits = 100_000

var errTooLong = fmt.Errorf("a number may have at most %d digits", maxDigits)

// number is digits / 10^scale. It is never changed, and its zero value is 0.
type number struct {
	digits big.Int
	scale  int
}

func integer(n int) *number { return &number{digits: *big.NewInt(int64(n))} }

func pow10(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// withScale adds zeroes, or cuts digits off.
func (n *number) withScale(scale int) *number {
	result := &number{scale: scale}
	if scale >= n.scale {
		result.digits.Mul(&n.digits, pow10(scale-n.scale))
	} else {
		result.digits.Quo(&n.digits, pow10(n.scale-scale))
	}
	return result
}

// size is about how many digits the number has.
func (n *number) size() int { return max(n.digits.BitLen()*3/10, n.scale) }

// int returns the whole part, or the nearest that an index or a scale could be.
func (n *number) int() int {
	const largest = 1 << 30
	if whole := n.withScale(0).digits; whole.BitLen() < 30 {
		return int(whole.Int64())
	}
	return largest * n.digits.Sign()
}

func negate(n *number) *number {
	result := &number{scale: n.scale}
	result.digits.Neg(&n.digits)
	return result
}

func add(a, b *number) *number {
	result := a.withScale(max(a.scale, b.scale))
	result.digits.Add(&result.digits, &b.withScale(result.scale).digits)
	return result
}

func product(a, b *number) *number {
	result := &number{scale: a.scale + b.scale}
	result.digits.Mul(&a.digits, &b.digits)
	return result
}

func divide(a, b *number, scale int) (*number, error) {
	if b.digits.Sign() == 0 {
		return nil, errors.New("divide by zero")
	}
	result := &number{scale: scale}
	result.digits.Quo(&a.withScale(scale+b.scale).digits, &b.digits)
	return result, nil
}

// power ignores the exponent's fraction.
func power(base, exponent *number, scale int) (*number, error) {
	times := exponent.int()
	count := max(times, -times)
	if max(base.scale, (base.digits.BitLen()-1)*3/10) > 10*maxDigits/max(count, 1) || count > 10*maxDigits {
		return nil, errTooLong
	}
	exact := &number{scale: base.scale * count}
	exact.digits.Exp(&base.digits, big.NewInt(int64(count)), nil)
	if times < 0 {
		return divide(integer(1), exact, scale)
	}
	return exact.withScale(min(exact.scale, max(scale, base.scale))), nil
}

func squareRoot(n *number, scale int) (*number, error) {
	if n.digits.Sign() < 0 {
		return nil, errors.New("square root of a negative number")
	} else if n.digits.Sign() == 0 || add(n, integer(-1)).digits.Sign() == 0 {
		return n.withScale(0), nil
	}
	result := &number{scale: max(scale, n.scale)}
	result.digits.Sqrt(&n.withScale(2 * result.scale).digits)
	return result, nil
}

// calculate applies an arithmetic operator, with POSIX's rules for the scale of the result.
func calculate(operator string, a, b *number, scale int) (*number, error) {
	switch operator {
	case "+":
		return add(a, b), nil
	case "-":
		return add(a, negate(b)), nil
	case "*":
		return product(a, b).withScale(min(a.scale+b.scale, max(scale, a.scale, b.scale))), nil
	case "^":
		return power(a, b, scale)
	}
	quotient, err := divide(a, b, scale)
	if operator == "/" || err != nil {
		return quotient, err
	}
	return add(a, negate(product(quotient, b))), nil
}

// parseNumber reads a constant. A single digit keeps its value in any base, and in a longer constant one that is too large counts as the largest.
func parseNumber(text string, base int) *number {
	whole, fraction, _ := strings.Cut(text, ".")
	digits := []byte("0" + whole + fraction)
	if len(text) == 1 {
		base = 36
	}
	for i, digit := range digits {
		digits[i] = min(digit, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[base-1])
	}
	result := &number{scale: len(fraction)}
	result.digits.SetString(string(digits), base)
	unit := new(big.Int).Exp(big.NewInt(int64(base)), big.NewInt(int64(len(fraction))), nil)
	result.digits.Quo(result.digits.Mul(&result.digits, pow10(len(fraction))), unit)
	return result
}

// text writes the number in a base of at most 16, with no zero before the point.
func (n *number) text(base int) string {
	if n.digits.Sign() == 0 {
		return "0"
	}
	one := pow10(n.scale)
	whole, fraction := new(big.Int).QuoRem(new(big.Int).Abs(&n.digits), one, new(big.Int))
	text := strings.TrimLeft(whole.Text(base), "0")
	if n.scale > 0 {
		// The fraction gets as many places as it takes to be no less exact than in decimal.
		places, unit := n.scale, one
		if base != 10 {
			for places, unit = 0, big.NewInt(1); unit.Cmp(one) < 0; places++ {
				unit.Mul(unit, big.NewInt(int64(base)))
			}
		}
		digits := fraction.Quo(fraction.Mul(fraction, unit), one).Text(base)
		text += "." + strings.Repeat("0", places-len(digits)) + digits
	}
	if n.digits.Sign() < 0 {
		text = "-" + text
	}
	return strings.ToUpper(text)
}
