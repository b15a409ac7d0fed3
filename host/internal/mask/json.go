package mask

import (
	"bytes"
	"encoding/json"
	"slices"
	"sync"
)

// minInKey is the length from which a string is hidden in an object's keys too. A shorter one, such as "token", would rename the fields of replies.
const minInKey = 12

// JSON is [Set.Bytes] for a message that may be JSON, or have JSON in it. It also finds
// strings that are written with escapes, and leaves the JSON valid and as long as it was.
func (s *Set) JSON(data []byte) []byte {
	if s == nil {
		return data
	}
	return s.eachString(data, func(_, text []byte) []byte { return s.Bytes(text) })
}

// eachString returns data with each JSON string as mask returns it. Key is the string before it, if a colon is between.
func (s *Set) eachString(data []byte, mask func(key, text []byte) []byte) []byte {
	if !looksLikeJSON(data) {
		return s.Bytes(data)
	}
	keywords := []byte("true false null")
	// Stars in the place of a number or a keyword would break the JSON.
	outside := slices.DeleteFunc(slices.Clone(s.needles), func(needle []byte) bool {
		return len(bytes.Trim(needle, "0123456789+-.eE,:[]{} ")) == 0 || bytes.Contains(keywords, needle)
	})
	inKeys := slices.DeleteFunc(slices.Clone(s.needles), func(needle []byte) bool { return len(needle) < minInKey })
	out := make([]byte, 0, len(data))
	var last []byte
	for len(data) > 0 {
		between, quoted := cutString(data)
		data = data[len(between)+len(quoted):]
		if string(bytes.TrimSpace(between)) != ":" {
			last = nil
		}
		between = hide(between, outside)
		out = append(out, between...)
		if len(quoted) == 0 {
			break
		}
		text, ok := unquote(quoted)
		masked := text
		switch isKey := bytes.HasPrefix(bytes.TrimLeft(data, " \t\r\n"), []byte(":")); {
		case !ok:
			quoted = s.Bytes(quoted)
		case isKey:
			masked = hide(text, inKeys)
		default:
			masked = mask(last, text)
		}
		if bytes.Equal(masked, text) {
			out = append(out, quoted...)
		} else {
			out = appendQuoted(out, masked, len(quoted))
		}
		last = text
	}
	return out
}

// looksLikeJSON is also true of the pieces of a reply between its splices, such as "," or `,"exit_code":0}`.
func looksLikeJSON(data []byte) bool {
	return bytes.Contains(data, []byte(`":`)) || bytes.Contains(data, []byte(`["`)) || json.Valid(data)
}

// cutString returns what comes before the first JSON string, and that string with its quotes, if it has an end.
func cutString(data []byte) (before, quoted []byte) {
	open := bytes.IndexByte(data, '"')
	for end := open; open >= 0; {
		next := bytes.IndexByte(data[end+1:], '"')
		if next < 0 {
			break
		}
		end += next + 1
		if inside := data[open:end]; (len(inside)-len(bytes.TrimRight(inside, `\`)))%2 == 0 {
			return data[:open], data[open : end+1]
		}
	}
	return data, nil
}

func unquote(quoted []byte) (text []byte, ok bool) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], true
	}
	var decoded string
	err := json.Unmarshal(quoted, &decoded)
	return []byte(decoded), err == nil
}

// appendQuoted appends text as a JSON string, and then spaces up to a length.
func appendQuoted(out, text []byte, length int) []byte {
	if len(text)+len(`""`) == length { // so it had no escapes
		return append(append(append(out, '"'), text...), '"')
	}
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(string(text)) // a string always encodes
	encoded := bytes.TrimSuffix(quoted.Bytes(), []byte("\n"))
	return append(append(out, encoded...), bytes.Repeat([]byte(" "), max(0, length-len(encoded)))...)
}

// Messages hides strings in the messages of one socket. The zero value is ready, and safe for concurrent use.
//
// Output comes in pieces as the member "text" of one message after another, as in Jupyter's
// protocol. No piece can be kept back, so one that ends in more than three bytes of a string has those hidden.
type Messages struct {
	mu   sync.Mutex
	tail []byte
}

// Mask is [Set.JSON] for the next message.
func (m *Messages) Mask(s *Set, message []byte) []byte {
	if s == nil {
		return message
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return s.eachString(message, func(key, text []byte) []byte {
		if string(key) != "text" {
			return s.Bytes(text)
		}
		data := slices.Concat(m.tail, text)
		out, start := bytes.Clone(s.Bytes(data)), len(data)-s.unfinished(data)
		if len(data)-start > maxLead {
			fill(out[start:])
		}
		m.tail = bytes.Clone(data[start:])
		return out[len(data)-len(text):]
	})
}
