package tty

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	pasteOn, pasteOff    = "\x1b[?2004h", "\x1b[?2004l"
	pasteBegin, pasteEnd = "\x1b[200~", "\x1b[201~"
	// maxSequence bounds the bytes of one key.
	maxSequence = 32
)

// editor is a line that is being typed, with the keys of readline's Emacs mode.
type editor struct {
	display
	history []string
	// recalled is the entry that is shown, and draft what was typed before it.
	recalled      int
	draft, killed []rune
	pasting       bool
}

// ReadLine shows a prompt, in which bytes 1 and 2 enclose what takes no room,
// and lets a line be edited. If ctx is merely canceled, the next call goes on with that line.
func (t *Terminal) ReadLine(ctx context.Context, prompt string, history []string) (string, error) {
	defer t.SetMode(false, false)()
	e := &editor{history: history, recalled: len(history)}
	t.mu.Lock()
	if e.cols = t.cols; t.paused != nil {
		e, t.paused = t.paused, nil
		e.hide()
	}
	t.mu.Unlock()
	e.prompt = prompt
	e.out.WriteString(pasteOn)
	e.draw()
	err := t.edit(ctx, e)
	e.out.WriteString(pasteOff)
	t.show(e)
	if errors.Is(err, context.Canceled) {
		t.mu.Lock()
		t.paused = e
		t.mu.Unlock()
	}
	return encode(e.text), err
}

func (t *Terminal) show(e *editor) {
	_, _ = t.Write(e.out.Bytes()) // with no screen, keys still work
	e.out = bytes.Buffer{}
}

func (t *Terminal) edit(ctx context.Context, e *editor) error {
	for {
		t.show(e)
		key, err := t.nextKey(ctx, e)
		switch {
		case err != nil:
			return err
		case key == pasteBegin || key == pasteEnd:
			e.pasting = key == pasteBegin
		case isText(key[0]) || e.pasting && key == "\n":
			e.replace(e.cursor, e.cursor, decode(key))
		case key == "\n":
			e.finish()
			return nil
		case key == "\x04" && len(e.text) == 0:
			return io.EOF
		case !e.pasting:
			e.act(key)
		}
	}
}

func isText(b byte) bool { return b >= ' ' && b != rubout || b == '\t' }

// nextKey waits for one key, or for all the text that has come.
func (t *Terminal) nextKey(ctx context.Context, e *editor) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		if err := t.awaitKeys(ctx); err != nil {
			return "", err
		} else if ctx.Err() != nil {
			return "", context.Cause(ctx) // keys after a Ctrl-C are for the next prompt
		}
		if n := keyLength(t.queue); n > 0 {
			key := string(t.queue[:n])
			t.queue, e.cols = t.queue[n:], t.cols
			t.wake()
			return key, nil
		} else if t.closed {
			return "", io.EOF
		} else if err := t.wait(ctx); err != nil {
			return "", err
		}
	}
}

// keyLength returns 0 if the first key has not all come.
func keyLength(keys []byte) (n int) {
	switch {
	case isText(keys[0]):
		for n < len(keys) && isText(keys[n]) && utf8.FullRune(keys[n:]) {
			_, size := utf8.DecodeRune(keys[n:])
			n += size
		}
		return n
	case keys[0] != escape:
		return 1
	case len(keys) == 1:
		return 0
	case keys[1] != '[' && keys[1] != 'O':
		return 2
	}
	for n = 2; n < len(keys); n++ {
		if keys[n] >= '@' || keys[n] < ' ' || n == maxSequence {
			return n + 1
		}
	}
	return 0
}

func (e *editor) act(key string) {
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	switch key {
	case "\x01", "\x1b[H", "\x1bOH", "\x1b[1~":
		e.move(0)
	case "\x05", "\x1b[F", "\x1bOF", "\x1b[4~":
		e.move(len(e.text))
	case "\x02", "\x1b[D", "\x1bOD":
		e.move(max(e.cursor-1, 0))
	case "\x06", "\x1b[C", "\x1bOC":
		e.move(min(e.cursor+1, len(e.text)))
	case "\x1bb", "\x1b[1;5D", "\x1b[1;3D":
		e.move(e.wordStart(inWord))
	case "\x1bf", "\x1b[1;5C", "\x1b[1;3C":
		e.move(e.wordEnd(inWord))
	case "\x7f", "\b":
		e.replace(max(e.cursor-1, 0), e.cursor, nil)
	case "\x04", "\x1b[3~":
		e.replace(e.cursor, min(e.cursor+1, len(e.text)), nil)
	case "\x15":
		e.kill(0, e.cursor)
	case "\x0b":
		e.kill(e.cursor, len(e.text))
	case "\x17":
		e.kill(e.wordStart(func(r rune) bool { return !unicode.IsSpace(r) }), e.cursor)
	case "\x1b\x7f":
		e.kill(e.wordStart(inWord), e.cursor)
	case "\x1bd":
		e.kill(e.cursor, e.wordEnd(inWord))
	case "\x19":
		e.replace(e.cursor, e.cursor, e.killed)
	case "\x10", "\x1b[A", "\x1bOA":
		e.recall(e.recalled - 1)
	case "\x0e", "\x1b[B", "\x1bOB":
		e.recall(e.recalled + 1)
	case "\x0c":
		e.out.WriteString("\x1b[H\x1b[2J")
		e.draw()
	}
}

func (e *editor) wordStart(inWord func(rune) bool) int {
	at := e.cursor
	for _, want := range []bool{false, true} {
		for at > 0 && inWord(e.text[at-1]) == want {
			at--
		}
	}
	return at
}

func (e *editor) wordEnd(inWord func(rune) bool) int {
	at := e.cursor
	for _, want := range []bool{false, true} {
		for at < len(e.text) && inWord(e.text[at]) == want {
			at++
		}
	}
	return at
}

func (e *editor) kill(from, to int) {
	e.killed = slices.Clone(e.text[from:to])
	e.replace(from, to, nil)
}

func (e *editor) recall(entry int) {
	if entry < 0 || entry > len(e.history) {
		return
	} else if e.recalled == len(e.history) {
		e.draft = slices.Clone(e.text)
	}
	text := e.draft
	if e.recalled = entry; entry < len(e.history) {
		text = decode(e.history[entry])
	}
	e.replace(0, len(e.text), text)
}

// decode keeps each byte that is not UTF-8, as its negative.
func decode(text string) (runes []rune) {
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], string(r)) {
			r = -rune(text[i])
		}
		runes = append(runes, r)
	}
	return runes
}

func encode(runes []rune) string {
	var text []byte
	for _, r := range runes {
		if r < 0 {
			text = append(text, byte(-r))
		} else {
			text = utf8.AppendRune(text, r)
		}
	}
	return string(text)
}
