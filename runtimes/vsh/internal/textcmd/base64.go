package textcmd

import (
	"bytes"
	"cmp"
	"encoding/base32"
	"encoding/base64"
	"errors"
)

// codec turns groups of raw bytes into groups of coded ones.
type codec struct {
	name, alphabet string
	raw, coded     int
	encode         func(dst, src []byte) []byte
}

func base64Tool() tool {
	return codec{"base64", "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", 3, 4, base64.StdEncoding.AppendEncode}.tool()
}

func base32Tool() tool {
	return codec{"base32", "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 5, 8, base32.StdEncoding.AppendEncode}.tool()
}

func (c codec) tool() tool {
	return tool{name: c.name, flags: "d|decode i|ignore-garbage w|wrap=", run: c.run, help: `[OPTION]... [FILE]
Encode a file, or decode it.
  -d, --decode
  -i, --ignore-garbage  skip bytes that are not of the alphabet
  -w, --wrap=N          break lines after N characters, in place of 76; 0 for never
`}
}

func (c codec) run(j *job) error {
	width, err := j.intOr("w", 76, 0, "wrap size")
	if err := cmp.Or(err, j.atMostOperands(1)); err != nil {
		return err
	}
	if j.Has("d") {
		return c.decode(j)
	}
	var held, text []byte
	column := 0
	emit := func(p []byte) {
		text = c.encode(text[:0], p)
		rest := text
		for ; width > 0 && column+len(rest) >= width; column = 0 {
			j.out.line(rest[:width-column], '\n')
			rest = rest[width-column:]
		}
		j.out.put(rest)
		column += len(rest)
	}
	err = j.eachBlock(func(p []byte) error {
		held = append(held, p...)
		whole := len(held) - len(held)%c.raw
		emit(held[:whole])
		held = held[:copy(held, held[whole:])]
		return nil
	})
	emit(held)
	j.out.repeat('\n', min(width, column, 1))
	return err
}

// decode prints all that it can before an error, so text that lacks its padding is still read.
func (c codec) decode(j *job) error {
	invalid := errors.New("invalid input")
	values := [256]byte(bytes.Repeat([]byte{0xff}, 256))
	for i := range len(c.alphabet) {
		values[c.alphabet[i]] = byte(i)
	}
	per, lenient := 8*c.raw/c.coded, j.Has("i")
	var pool, bits, count int
	padded := false
	err := j.eachBlock(func(p []byte) error {
		out := p[:0]
		defer func() { j.out.put(out) }()
		for _, b := range p {
			switch value := values[b]; {
			case value != 0xff && !padded:
				if pool, bits = pool<<per|int(value), bits+per; bits >= 8 {
					bits -= 8
					out = append(out, byte(pool>>bits))
				}
			case b == '=' && count > 1:
				padded, bits = true, 0
			case b == '\n' || lenient && b != '=' && value == 0xff:
				continue
			default:
				return invalid
			}
			if count++; count == c.coded {
				count, padded = 0, false
			}
		}
		return nil
	})
	if err == nil && count > 0 {
		return invalid
	}
	return err
}
