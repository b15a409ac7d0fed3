package pdktest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/sandhost/sandhost/abi"
)

// splice returns payload with each mark replaced by its value.
func (h *Host) splice(payload []byte, splices []abi.Splice) (out []byte, _ error) {
	for _, s := range splices {
		before, after, found := bytes.Cut(payload, []byte(`"`+s.Mark+`"`))
		if !found || s.Mark == "" {
			return nil, malformed{fmt.Errorf("the mark %.64q must be in the payload, in quotes, after the marks before it", s.Mark)}
		}
		var data []byte
		for _, part := range s.Parts {
			piece, err := h.part(part, s.As)
			if err != nil {
				return nil, err
			}
			data = append(data, piece...)
		}
		value, err := encodeValue(data, s.As, s.MaxChars)
		if err != nil {
			return nil, err
		}
		out, payload = append(append(out, before...), value...), after
	}
	return append(out, payload...), nil
}

func (h *Host) part(p abi.Part, as abi.Encoding) ([]byte, error) {
	if p.Log == "" {
		return []byte(p.Text), nil
	}
	l, err := find[*log](h, p.Log, "log")
	if err != nil {
		return nil, err
	} else if p.From < 0 || p.To < p.From {
		return nil, abi.Errorf(abi.CodeInvalid, "[%d, %d) is not a range that can be spliced", p.From, p.To)
	}
	return l.part(p, as), nil
}

func (l *log) part(p abi.Part, as abi.Encoding) []byte {
	data, _ := l.read(p.From, p.To)
	switch {
	case p.Field != "":
		return member(data, p.Field, as == abi.AsRaw)
	case as == abi.AsRaw || as == abi.AsBase64:
		return data
	}
	data, from := l.read(l.charStart(p.From), l.charStart(p.To))
	if from > p.From && len(data) > 0 {
		return fmt.Appendf(nil, "[... %d bytes dropped: the output outgrew limits.output_disk ...]\n%s", from-p.From, data)
	}
	return data
}

// charStart moves an offset that is inside a character back to its start.
func (l *log) charStart(offset int64) int64 {
	if offset < int64(len(l.data)) && !utf8.RuneStart(l.data[offset]) {
		return offset - partial(l.data[:offset])
	}
	return offset
}

func member(object []byte, name string, raw bool) []byte {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(object, &members) // what is no object has no members
	if !raw {
		var text string
		_ = json.Unmarshal(members[name], &text) // what is no string has no text
		return []byte(text)
	} else if members[name] == nil {
		return []byte("null")
	}
	return members[name]
}

// encodeValue encodes bytes as they go in place of a mark.
func encodeValue(data []byte, as abi.Encoding, maxChars int) ([]byte, error) {
	switch as {
	case abi.AsRaw:
		return data, nil
	case abi.AsBase64:
		return json.Marshal(base64.StdEncoding.EncodeToString(data))
	case abi.AsPlain:
		data = plain(data)
	case abi.AsText, "":
	default:
		return nil, abi.Errorf(abi.CodeUnsupported, "there is no encoding %q", as)
	}
	chars := []rune(string(data))
	text := string(chars)
	if cut := len(chars) - maxChars; maxChars > 0 && cut > 0 {
		head := (maxChars + 1) / 2
		text = fmt.Sprintf("%s\n[... %d characters truncated ...]\n%s", string(chars[:head]), cut, string(chars[head+cut:]))
	}
	line, err := abi.EncodeFrame(text, nil) // unlike json.Marshal, it leaves <, > and & alone
	return bytes.TrimSuffix(line, []byte("\n")), err
}
