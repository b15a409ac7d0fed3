package textcmd

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
	utf16 "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/unicode/norm"
)

func iconvTool() tool {
	return tool{name: "iconv", flags: "f|from-code= t|to-code= c o|output= s|silent", run: iconv, help: `[OPTION]... [FILE]...
Convert text between encodings, which go by their IANA names. Both are UTF-8 unless given.
  -f, --from-code=NAME  the input's
  -t, --to-code=NAME    the output's. NAME//TRANSLIT writes a likeness of a character that it lacks, and NAME//IGNORE leaves it out
  -c                    leave out what is invalid or cannot be written
  -o, --output=FILE     in place of stdout
`}
}

// findEncoding adds glibc's usual spellings to IANA's.
func findEncoding(name string) (encoding.Encoding, error) {
	key := strings.ReplaceAll(strings.ToLower(cmp.Or(name, "utf8")), "-", "")
	switch key {
	case "utf16":
		return utf16.UTF16(utf16.LittleEndian, utf16.UseBOM), nil
	case "utf32":
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), nil
	case "utf32le":
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), nil
	case "utf32be":
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), nil
	}
	aliases := map[string]string{
		"utf8": "UTF-8", "utf16le": "UTF-16LE", "utf16be": "UTF-16BE", "ascii": "US-ASCII", "latin1": "latin1", "latin9": "ISO-8859-15",
		"sjis": "Shift_JIS", "shiftjis": "Shift_JIS", "cp932": "Shift_JIS", "gb2312": "GBK", "eucjp": "EUC-JP", "euckr": "EUC-KR",
	}
	iana := strings.NewReplacer("cp125", "windows-125", "iso8859", "iso-8859").Replace(strings.ToLower(name))
	found, err := ianaindex.IANA.Encoding(cmp.Or(aliases[key], iana))
	if found == nil || err != nil {
		return nil, fmt.Errorf("the encoding ‘%s’ is not supported", name)
	}
	return found, nil
}

// conversion turns text from one encoding into another.
type conversion struct {
	from, to       encoding.Encoding
	omit, translit bool
}

func iconv(j *job) (err error) {
	fromName, _, _ := strings.Cut(j.valueOr("f", ""), "//")
	toName, suffixes, _ := strings.Cut(strings.ToUpper(j.valueOr("t", "")), "//")
	c := conversion{omit: j.Has("c") || strings.Contains(suffixes, "IGNORE"), translit: strings.Contains(suffixes, "TRANSLIT")}
	if c.from, err = findEncoding(fromName); err != nil {
		return err
	}
	if c.to, err = findEncoding(toName); err != nil {
		return err
	}
	// All is read before the output is opened, which may be one of the inputs.
	var text []byte
	var invalid error
	err = j.eachInput(func(in *input) error {
		raw, err := in.slurp(nil)
		const heldPerByte = 8 // as UTF-8 twice, and as the result
		if err = cmp.Or(err, j.Reserve(heldPerByte*int64(len(raw)))); err == nil && invalid == nil {
			text, invalid = c.appendWritable(j, text, raw)
		}
		return err
	})
	if err != nil {
		return err
	}
	if text, err = c.to.NewEncoder().Bytes(text); err != nil {
		return err
	}
	name, toFile := j.Value("o")
	if !toFile {
		j.out.put(text)
		return invalid
	} else if invalid != nil {
		return invalid
	}
	finish, err := j.redirect(name)
	if err != nil {
		return err
	}
	j.out.put(text)
	return finish(nil)
}

// appendWritable decodes raw, and appends it as UTF-8 that the output's encoding can write. It stops at what cannot be converted.
func (c conversion) appendWritable(j *job, text, raw []byte) (_ []byte, err error) {
	decoded := raw
	if c.from != utf16.UTF8 {
		if decoded, err = c.from.NewDecoder().Bytes(raw); err != nil {
			return text, err
		}
	}
	writable := func(to encoding.Encoding, s string) bool {
		_, err := to.NewEncoder().String(s)
		return err == nil
	}
	// A decoder turns invalid bytes into U+FFFD. So that character is valid only if the input
	// has it, as UTF-8, as UTF-16 or UTF-32 in either byte order, or as GB18030.
	replacementIsInvalid := !writable(c.from, string(utf8.RuneError)) ||
		!slices.ContainsFunc([]string{"\ufffd", "\xff\xfd", "\xfd\xff", "\x84\x31\xa4\x37"}, func(form string) bool { return bytes.Contains(raw, []byte(form)) })
	for position := 0; len(decoded) > 0 && j.Err() == nil; position++ {
		char, size := utf8.DecodeRune(decoded)
		valid := char != utf8.RuneError || size > 1 && !replacementIsInvalid
		switch {
		case valid && (char < utf8.RuneSelf || writable(c.to, string(char))):
			text = append(text, decoded[:size]...)
		case valid && c.translit:
			text = append(text, likeness(char)...)
		case c.omit:
		case valid:
			return text, fmt.Errorf("cannot convert %q, at character %d", char, position)
		default:
			return text, fmt.Errorf("illegal input sequence at character %d", position)
		}
		decoded = decoded[size:]
	}
	return text, j.Err()
}

// likeness returns ASCII that stands for a character, or "?".
func likeness(char rune) string {
	const pairs = `ßss ÆAE æae ŒOE œoe ØO øo ĐD đd ÐD ðd ŁL łl ÞTH þth ıi €EUR £GBP ©(C) ®(R) ™(TM) ‘' ’' ‚, “" ”" „,, «<< »>> –- —-- ‐- ‑- −- •o ×x →-> ←<- ≤<= ≥>= ≠!=`
	for pair := range strings.FieldsSeq(pairs) {
		if ascii, found := strings.CutPrefix(pair, string(char)); found {
			return ascii
		}
	}
	bare := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) || r == '\ufeff' || r == '\u200b' { // accents, and spaces of no width
			return -1
		}
		return r
	}, norm.NFKD.String(string(char)))
	if strings.ContainsFunc(bare, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return "?"
	}
	return bare
}
