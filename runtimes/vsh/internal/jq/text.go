package jq

import (
	"encoding/base32"
	"encoding/base64"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"
)

func (m *machine) addTextNatives(natives map[string]native) {
	add := func(name string, f func(s string, args []any) (any, error)) {
		natives[name] = on(m, "is not a string, as "+name[:len(name)-2]+" needs", f)
	}
	for name, f := range map[string]func(string) any{
		"utf8bytelength/0": func(s string) any { return float64(len(s)) },
		"ascii_downcase/0": func(s string) any { return m.swapCase(s, 'A') },
		"ascii_upcase/0":   func(s string) any { return m.swapCase(s, 'a') },
		"trim/0":           func(s string) any { return m.detach(strings.TrimSpace(s), s) },
		"ltrim/0":          func(s string) any { return m.detach(strings.TrimLeftFunc(s, unicode.IsSpace), s) },
		"rtrim/0":          func(s string) any { return m.detach(strings.TrimRightFunc(s, unicode.IsSpace), s) },
		"explode/0": func(s string) any {
			m.allocate(elementBytes * len(s))
			return each([]rune(s), func(r rune) any { return float64(r) })
		},
	} {
		add(name, func(s string, _ []any) (any, error) { return f(s), nil })
	}
	for name, f := range map[string]func(s, other string) any{
		"startswith/1": func(s, other string) any { return strings.HasPrefix(s, other) },
		"endswith/1":   func(s, other string) any { return strings.HasSuffix(s, other) },
		"split/1":      func(s, other string) any { return m.split(s, other) },
	} {
		add(name, func(s string, args []any) (any, error) {
			if other, ok := args[0].(string); ok {
				return f(s, other), nil
			}
			return nil, throw("%s() requires string inputs", name[:len(name)-2])
		})
	}
	for name, f := range map[string]func(s, edge string) string{"ltrimstr/1": strings.TrimPrefix, "rtrimstr/1": strings.TrimSuffix} {
		natives[name] = func(in any, args []any) (any, error) {
			if edge, ok := args[0].(string); ok && typeOf(in) == "string" {
				return m.detach(f(in.(string), edge), in.(string)), nil
			}
			return in, nil
		}
	}
	for _, name := range []string{"test/2", "_matches/2", "_gaps/2"} {
		natives[name] = on(m, "cannot be matched, as it is not a string", func(s string, args []any) (any, error) { return m.search(name, s, args[0], args[1]) })
	}
	add("fromjson/0", func(s string, _ []any) (any, error) { return m.fromJSON(s) })
	natives["tojson/0"] = func(in any, _ []any) (any, error) { return m.toJSON(in), nil }
	natives["tostring/0"] = func(in any, _ []any) (any, error) { return m.toText(in), nil }
	natives["format/1"] = func(in any, args []any) (any, error) { return m.format("@"+m.toText(args[0]), in) }
	natives["implode/0"] = on(m, "cannot be imploded", m.implode)
	natives["join/1"] = func(in any, args []any) (any, error) {
		list, err := m.elements(in)
		if separator, ok := args[0].(string); err == nil && (ok || args[0] == nil) {
			return m.join(list, separator)
		} else if err == nil {
			err = throw("%s cannot be a separator", m.describe(args[0]))
		}
		return nil, err
	}
}

func (m *machine) swapCase(s string, first byte) string {
	m.allocate(len(s))
	b := []byte(s)
	for i, c := range b {
		if c-first < 26 {
			b[i] ^= 0x20
		}
	}
	return ownText(b)
}

func (m *machine) implode(list, _ []any) (any, error) {
	m.allocate(utf8.UTFMax * len(list))
	var out []byte
	for _, v := range list {
		n, ok := toNumber(v)
		if !ok {
			return nil, throw("%s is not a code point", m.describe(v))
		}
		out = utf8.AppendRune(out, rune(max(min(integer(n), unicode.MaxRune+1), -1)))
	}
	return string(out), nil
}

func (m *machine) join(list []any, separator string) (any, error) {
	return m.row(list, separator, "cannot be joined", "", nil)
}

// row joins scalars, with strings through quote if it is set.
func (m *machine) row(list []any, separator, complaint, null string, quote func(string) string) (any, error) {
	var out []byte
	for i, v := range list {
		text, isText := v.(string)
		switch {
		case isText && quote != nil:
			m.allocate(2 * len(text))
			text = strings.ReplaceAll(quote(text), "\x00", `\0`)
		case v == nil:
			text = null
		case isContainer(v):
			return nil, throw("%s %s", m.describe(v), complaint)
		case !isText:
			text = m.toText(v)
		}
		m.allocate(len(text) + len(separator))
		if out = grow(m, out, len(text)+len(separator)); i > 0 {
			out = append(out, separator...)
		}
		out = append(out, text...)
	}
	return ownText(out), nil
}

// format applies one of the @ formats.
func (m *machine) format(name string, in any) (any, error) {
	list, isList := in.([]any)
	switch {
	case name == "@text":
		return m.toText(in), nil
	case name == "@json":
		return m.toJSON(in), nil
	case name == "@sh":
		if !isList {
			list = []any{in}
		}
		return m.row(list, " ", "can not be escaped for shell", "null", func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" })
	case (name == "@csv" || name == "@tsv") && !isList:
		return nil, throw("%s cannot be %s-formatted, only array", m.describe(in), name[1:])
	case name == "@csv":
		return m.row(list, ",", "is not valid in a csv row", "", func(s string) string { return `"` + strings.ReplaceAll(s, `"`, `""`) + `"` })
	case name == "@tsv":
		return m.row(list, "\t", "is not valid in a csv row", "", func(s string) string { return replaceEach(s, `\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`) })
	}
	s := m.toText(in)
	m.allocate(3 * len(s))
	var decoded []byte
	var err error
	switch name {
	case "@html":
		return replaceEach(s, "&", "&amp;", "<", "&lt;", ">", "&gt;", "'", "&apos;", `"`, "&quot;"), nil
	case "@uri":
		return strings.ReplaceAll(url.QueryEscape(s), "+", "%20"), nil
	case "@base64":
		return base64.StdEncoding.EncodeToString([]byte(s)), nil
	case "@base32":
		return base32.StdEncoding.EncodeToString([]byte(s)), nil
	case "@urid":
		s, err = url.PathUnescape(s)
		decoded = []byte(s)
	case "@base64d":
		decoded, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(s, "=\n"))
	case "@base32d":
		decoded, err = base32.StdEncoding.DecodeString(s)
	default:
		return nil, throw("%s is not a valid format", name[1:])
	}
	if err != nil {
		return nil, throw("%s is not valid %s data", m.describe(in), name[1:len(name)-1])
	}
	return validText(decoded), nil
}

// replaceEach applies pairs of old and new in turn.
func replaceEach(s string, pairs ...string) string {
	for i := 0; i < len(pairs); i += 2 {
		s = strings.ReplaceAll(s, pairs[i], pairs[i+1])
	}
	return s
}

// validText replaces each byte that is not UTF-8, as strings must be.
func validText(b []byte) string {
	if utf8.Valid(b) {
		return string(b)
	}
	return strings.Map(func(r rune) rune { return r }, string(b))
}
