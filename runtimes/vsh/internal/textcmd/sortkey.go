package textcmd

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// position is one end of a key. Both numbers count from 0.
type position struct {
	field, char int
	skipBlanks  bool
}

type sortKey struct {
	// A char of -1 in to stands for the end of its field.
	from, to position
	// kind is one of keyKinds, or 0 for text.
	kind                                 byte
	fold, dictionary, printable, reverse bool
	seed                                 maphash.Seed
}

const keyKinds = "ghMnRV"

// apply sets the options that letters name. A b is for the given end.
func (k *sortKey) apply(letters string, end *position) error {
	for _, letter := range []byte(letters) {
		switch {
		case letter == 'b':
			end.skipBlanks = true
		case letter == 'd':
			k.dictionary = true
		case letter == 'f':
			k.fold = true
		case letter == 'i':
			k.printable = true
		case letter == 'r':
			k.reverse = true
		case strings.IndexByte(keyKinds, letter) < 0:
			return errors.New("stray character in field spec")
		case k.kind != 0 && k.kind != letter:
			return fmt.Errorf("options '-%c%c' are incompatible", k.kind, letter)
		default:
			k.kind, k.seed = letter, maphash.MakeSeed()
		}
	}
	return nil
}

// parsePosition parses F[.C][OPTS], where C is at least lowest, and lowest by default.
func parsePosition(text string, lowest int) (p position, letters string, err error) {
	field, letters := leadingNumber(text)
	char := lowest
	if after, dotted := strings.CutPrefix(letters, "."); dotted {
		char, letters = leadingNumber(after)
	}
	if field < 1 || char < lowest {
		return p, "", errors.New("fields and characters are numbered from 1")
	}
	return position{field: field - 1, char: char - 1}, letters, nil
}

// parseKey parses a -k. One with no letters of its own takes the global ones.
func parseKey(text, global string) (k sortKey, err error) {
	first, last, bounded := strings.Cut(text, ",")
	k.to = position{field: huge, char: -1}
	if k.from, first, err = parsePosition(first, 1); err == nil && bounded {
		k.to, last, err = parsePosition(last, 0)
	}
	if first+last == "" {
		first, last = global, global
	}
	if err == nil {
		err = k.apply(first, &k.from)
	}
	if err == nil {
		err = k.apply(last, &k.to)
	}
	return k, err
}

func (s *sorter) parseKeys() error {
	var global string
	for _, flag := range s.List {
		if flag.Name == "sort" {
			flag.Name = map[string]string{"general-numeric": "g", "human-numeric": "h", "month": "M", "numeric": "n", "random": "R", "version": "V"}[flag.Value]
			if flag.Name == "" {
				return fmt.Errorf("invalid argument ‘%s’ for ‘--sort’", flag.Value)
			}
		}
		if len(flag.Name) == 1 && strings.ContainsAny(flag.Name, "bdfir"+keyKinds) {
			global += flag.Name
		}
	}
	switch tab, given := s.Value("t"); {
	case !given:
		s.separator = -1
	case tab == "":
		return errors.New("empty tab")
	case len(tab) == 1:
		s.separator = int(tab[0])
	case tab != `\0`:
		return fmt.Errorf("multi-character tab ‘%s’", tab)
	}
	for _, text := range s.Values("k") {
		key, err := parseKey(text, global)
		if err != nil {
			return fmt.Errorf("%w: invalid field specification ‘%s’", err, text)
		}
		s.keys = append(s.keys, key)
	}
	if len(s.keys) > 0 || strings.Trim(global, "r") == "" {
		return nil
	}
	whole, err := parseKey("1", global)
	s.keys = append(s.keys, whole)
	return err
}

// fieldEnd returns where the field that starts at a position ends.
func (s *sorter) fieldEnd(line []byte, at int) int {
	if s.separator < 0 {
		return skipField(line, at)
	}
	if i := bytes.IndexByte(line[at:], byte(s.separator)); i >= 0 {
		return at + i
	}
	return len(line)
}

// locate returns the offset of a position, plus extra bytes if it is within a field.
func (s *sorter) locate(line []byte, p position, extra int) (at int) {
	if p.field >= len(line)+1 {
		return len(line)
	}
	for n := 0; n < p.field && at < len(line); n++ {
		if at = s.fieldEnd(line, at); s.separator >= 0 && at < len(line) {
			at++
		}
	}
	if p.char < 0 {
		return s.fieldEnd(line, at)
	}
	if p.skipBlanks {
		at = skipBlanks(line, at)
	}
	return min(at+p.char+extra, len(line))
}

// appendKeys appends a string whose bytes sort as the keys of the line do. No
// key's encoding is a prefix of another's, so they can be joined, and inverted to reverse them.
func (s *sorter) appendKeys(to, line []byte) (_ []byte, err error) {
	for i := range s.keys {
		k := &s.keys[i]
		start := s.locate(line, k.from, 0)
		field := line[start:max(start, s.locate(line, k.to, 1))]
		// A version can take six bytes for one, and the caller adds eight.
		room := 2*len(field) + 32
		if k.kind == 'V' {
			room *= 3
		}
		if cap(to)-len(to) < room {
			if to, err = grow(s.job, to, room, 1); err != nil {
				return nil, err
			}
		}
		if k.dictionary || k.printable || k.fold {
			field = k.filter(field)
		}
		start = len(to)
		switch k.kind {
		case 'n':
			to, _ = appendDecimal(to, field)
		case 'h':
			to = appendHuman(to, field)
		case 'g':
			to = appendFloat(to, field)
		case 'M':
			to = append(to, month(field))
		case 'V':
			to = gnu.AppendVersion(to, field)
		case 'R':
			to = binary.BigEndian.AppendUint64(to, maphash.Bytes(k.seed, field))
			fallthrough
		default:
			to = appendText(to, field)
		}
		if k.reverse {
			invert(to[start:])
		}
	}
	return to, s.Err()
}

func (k *sortKey) filter(field []byte) []byte {
	kept := make([]byte, 0, len(field))
	for _, b := range field {
		if k.dictionary && !isBlank(b) && !isAlpha(b) && !isDigit(b) || !k.dictionary && k.printable && !isPrint(b) {
			continue
		}
		if k.fold {
			b = toUpper(b)
		}
		kept = append(kept, b)
	}
	return kept
}
