package process

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/sandhost/sandhost/host/internal/broker/turn"
)

const (
	// maxLine is the length at which a line is checked without waiting for its end. Its last keptLine bytes then start the next.
	maxLine  = 64 << 10
	keptLine = 4 << 10
)

// typedLine is the line that a client has begun on a process's stdin, and not yet ended.
type typedLine struct {
	// turns keeps checked writes in order.
	turns turn.Queue
	mu    sync.Mutex
	text  []byte
}

// Input is bytes that a client sends to a process.
type Input struct {
	Data []byte
	// Offset and Close are as in [abi.WriteArgs].
	Offset *int64
	Close  bool
}

// TakeTurn takes a place among the checked writes. The caller must run inTurn.
func (p *Process) TakeTurn() (inTurn func(func())) { return p.typed.turns.Take() }

// CheckLines calls check with the lines that an input would complete, if there are any, and returns its error.
// Unless it fails, the caller must write the input. It must have a turn.
func (p *Process) CheckLines(in Input, check func(lines string) error) error {
	if p.stdin == nil {
		return nil
	}
	return p.checkLines(in, p.stdin.written.Load(), check)
}

// CheckLines is [Process.CheckLines] for a message that is about to be put in the inbox.
func (b *Inbox) CheckLines(p *Process, in Input, check func(lines string) error) error {
	if b.stdin == nil {
		return nil
	}
	b.mu.Lock()
	reached := max(b.to, b.stdin.written.Load())
	b.mu.Unlock()
	return p.checkLines(in, reached, check)
}

func (p *Process) checkLines(in Input, reached int64, check func(lines string) error) error {
	data := in.Data
	if in.Offset != nil {
		if *in.Offset < 0 || *in.Offset > reached {
			return gapError(*in.Offset, reached)
		}
		data = data[min(reached-*in.Offset, int64(len(data))):] // stdin skips the bytes that it has had already
	}
	p.typed.mu.Lock()
	text := slices.Clone(p.typed.text)
	p.typed.mu.Unlock()
	terminal := p.HasTerminal()
	if terminal {
		text = typeKeys(text, data)
	} else {
		text = append(text, data...)
	}
	end := bytes.LastIndexByte(text, '\n') + 1
	rest := text[end:]
	switch {
	case in.Close:
		end, rest = len(text), nil
	case terminal && bytes.IndexByte(data, keyEndOfInput) >= 0: // which hands a program the line so far
		end = len(text)
	case len(rest) > maxLine:
		end, rest = len(text), rest[len(rest)-keptLine:]
	}
	lines := strings.ReplaceAll(string(text[:end]), "\r\n", "\n")
	if terminal {
		lines = keySequence.ReplaceAllString(lines, "")
	}
	if lines = strings.TrimRight(lines, "\n"); lines != "" {
		if err := check(lines); err != nil {
			return err
		}
	}
	p.typed.mu.Lock()
	defer p.typed.mu.Unlock()
	p.typed.text = bytes.Clone(rest)
	return nil
}

// NoteOwnWrite is for what a plugin writes of its own accord. A line end in that ends the client's line too.
func (p *Process) NoteOwnWrite(data []byte) {
	p.typed.mu.Lock()
	defer p.typed.mu.Unlock()
	if len(p.typed.text) > 0 && bytes.ContainsAny(data, "\r\n") {
		p.typed.text = nil
	}
}

// The keys that edit a line in every terminal.
const (
	keyInterrupt, keyEndOfInput, keyKillLine, keyKillWord = 0x03, 0x04, 0x15, 0x17
	keyOperate                                            = 0x0f // Ctrl-O, with which bash runs the line
	keyBackspace, keyDelete                               = 0x08, 0x7f
)

// keySequence matches what a terminal sends for a cursor key, and around a paste.
var keySequence = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|O[A-Z])`)

// typeKeys returns text as it is after keys are typed at its end. It knows nothing of the cursor, history or completion.
func typeKeys(text, keys []byte) []byte {
	start := 0 // of the last line
	for _, key := range keys {
		switch key {
		case '\r', '\n', keyOperate:
			text = append(text, '\n')
			start = len(text)
		case keyEndOfInput:
		case keyInterrupt, keyKillLine:
			text = text[:start]
		case keyKillWord:
			text = text[:start+bytes.LastIndexByte(bytes.TrimRight(text[start:], " "), ' ')+1]
		case keyBackspace, keyDelete:
			_, size := utf8.DecodeLastRune(text[start:])
			text = text[:len(text)-size]
		default:
			text = append(text, key)
		}
	}
	return text
}
