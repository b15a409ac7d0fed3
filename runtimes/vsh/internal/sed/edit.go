package sed

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

var errQuit = errors.New("quit")

type space struct {
	text       []byte
	terminated bool
}

// editor runs a script.
type editor struct {
	call         *command.Call
	script       []step
	quiet, bytes bool
	eol          byte
	width        int

	input       input
	out, stdout *output
	files       map[string]*output
	sources     map[string]*source
	queue       []*step

	space, hold space
	spare       []byte
	reserved    int
	name        string
	line        int
	rounds      int64 // jumps back since a line was read
	replaced    bool
	lastRegexp  *regex.Regexp

	broken, failure, exit error
}

// outcome is how a cycle ends.
type outcome int

const (
	printed outcome = iota
	deleted
	restarted
)

// edit runs the script over files as one stream.
func (e *editor) edit(names []string) error {
	e.input, e.line, e.hold = input{names: names, current: &source{}}, 0, space{e.hold.text[:0], true}
	defer func() { e.input.current.close() }()
	e.rewindSources()
	for i := range e.script {
		s := &e.script[i]
		s.active = s.from.kind == 'n' && s.from.number == 0
		s.last = 0
	}
	for end := printed; ; {
		if end != restarted {
			if more, err := e.more(); !more {
				return err
			}
			e.space.text, e.replaced = e.space.text[:0], false
			e.read()
		}
		var err error
		if end, err = e.cycle(); err != nil && !errors.Is(err, errQuit) {
			return err
		}
		if end == printed {
			e.autoprint()
		}
		if len(e.queue) > 0 && end != restarted {
			e.flushQueue()
		}
		if err != nil {
			return err
		} else if e.broken != nil {
			return e.broken
		}
	}
}

func (e *editor) autoprint() {
	if !e.quiet {
		e.write(e.out, e.space.text, e.space.terminated)
	}
}

func (e *editor) use(re *regex.Regexp) (*regex.Regexp, error) {
	if re != nil {
		e.lastRegexp = re
	} else if e.lastRegexp == nil {
		return nil, errors.New("no previous regular expression")
	}
	return e.lastRegexp, nil
}

func (e *editor) matches(a *address) (bool, error) {
	switch a.kind {
	case 'n':
		return e.line == a.number, nil
	case 's':
		return e.line >= a.number && (e.line-a.number)%a.step == 0, nil
	case '$':
		more, err := e.more()
		return !more, err
	}
	re, err := e.use(a.re)
	if err != nil {
		return false, err
	}
	return re.Match(regex.View(e.space.text))
}

func (e *editor) selects(s *step) (bool, error) {
	numbered := s.to.kind == 'n' || s.to.kind == '+' || s.to.kind == '~'
	switch {
	case s.to.kind == 0:
		return e.matches(&s.from)
	case s.active && !numbered:
		ended, err := e.matches(&s.to)
		s.active = !ended
		return true, err
	case s.active:
		s.active = e.line < s.last
		return e.line <= s.last || s.to.kind != 'n', nil
	case s.from.kind == 'n':
		// A range starts even if the script has skipped its first line, but only once.
		if e.line < s.from.number || s.from.number == 0 || s.last > 0 || e.line > s.from.number && s.to.kind == 'n' && e.line > s.to.number {
			return false, nil
		}
	default:
		if started, err := e.matches(&s.from); !started {
			return false, err
		}
	}
	switch s.last = max(s.to.number, 1); s.to.kind {
	case '+':
		s.last = e.line + s.to.number
	case '~':
		s.last = (e.line + s.last - 1) / s.last * s.last
	case 's', '$':
		ended, err := e.matches(&s.to)
		s.active = !ended
		return true, err
	}
	s.active = !numbered || e.line < s.last
	return true, nil
}

// account reserves what the spaces have grown by.
func (e *editor) account() error {
	size := cap(e.space.text) + cap(e.hold.text) + cap(e.spare) + 8*cap(e.queue)
	if size <= e.reserved {
		return nil
	}
	more := size - e.reserved
	e.reserved = size
	if err := e.call.Reserve(int64(more)); err != nil {
		return err
	}
	return e.call.Budget.Fits(int64(size / 2)) // for the copy that their next growth takes
}

func (e *editor) loop() error {
	if e.rounds++; e.broken != nil {
		return e.broken
	} else if err := e.call.Err(); err != nil {
		return err
	}
	return e.call.Budget.Loop(e.rounds)
}

func (e *editor) cycle() (outcome, error) {
	for next := 0; next < len(e.script); {
		s := &e.script[next]
		next++
		selected, err := true, error(nil)
		if s.from.kind != 0 {
			if s.name == 'r' && s.from == (address{kind: 'n'}) && s.to.kind == 0 && e.line == 1 {
				e.copyFile(string(s.text))
			}
			if selected, err = e.selects(s); err != nil {
				return deleted, err
			}
		}
		if selected == s.negate {
			if s.name == '{' {
				next = s.number
			}
			continue
		}
		switch s.name {
		case 'b', 't', 'T':
			if s.name == 'b' || e.replaced == (s.name == 't') {
				if s.number < next {
					err = e.loop()
				}
				next = s.number
			}
			e.replaced = e.replaced && s.name == 'b'
		case 'c':
			if !s.active || s.negate {
				e.writeText(s.text)
			}
			return deleted, nil
		case 'd':
			return deleted, nil
		case 'D':
			_, rest, found := bytes.Cut(e.space.text, []byte{e.eol})
			if !found {
				return deleted, nil
			}
			e.space.text = append(e.space.text[:0], rest...)
			return restarted, e.loop()
		case 'n', 'N':
			if more, err := e.more(); !more {
				return printed, err
			}
			if s.name == 'n' {
				e.autoprint()
				e.space.text = e.space.text[:0]
			} else {
				e.space.text = append(e.space.text, e.eol)
			}
			e.flushQueue()
			e.read()
		case 'q':
			e.exit = command.Exit(s.number)
			e.autoprint()
			e.writeText(nil)
			return deleted, errQuit
		case 'Q':
			e.exit, e.queue = command.Exit(s.number), nil
			return deleted, errQuit
		default:
			err = e.perform(s)
		}
		if err == nil {
			err = e.account()
		}
		if err != nil {
			return deleted, err
		}
	}
	return printed, nil
}

// perform runs the commands that leave the flow alone.
func (e *editor) perform(s *step) error {
	to := e.out
	if s.file != nil {
		to = s.file
	}
	switch s.name {
	case 's':
		replaced, err := e.substitute(s.change)
		if !replaced {
			return err
		}
		if e.replaced = true; s.change.print {
			e.write(e.out, e.space.text, e.space.terminated)
		}
		if s.file != nil {
			e.write(to, e.space.text, e.space.terminated)
		}
	case 'p', 'w':
		e.write(to, e.space.text, e.space.terminated)
	case 'P', 'W':
		first, _, found := bytes.Cut(e.space.text, []byte{e.eol})
		e.write(to, first, found || e.space.terminated)
	case 'a', 'r', 'R':
		e.queue = append(e.queue, s)
	case 'i':
		e.writeText(s.text)
	case '=':
		e.write(to, strconv.AppendInt(nil, int64(e.line), 10), true)
	case 'F':
		e.write(to, []byte(e.name), true)
	case 'l':
		e.list(s.number)
	case 'g':
		e.space = space{append(e.space.text[:0], e.hold.text...), e.hold.terminated}
	case 'h':
		e.hold = space{append(e.hold.text[:0], e.space.text...), e.space.terminated}
	case 'G':
		e.space = space{append(append(e.space.text, e.eol), e.hold.text...), e.hold.terminated}
	case 'H':
		e.hold = space{append(append(e.hold.text, e.eol), e.space.text...), e.space.terminated}
	case 'x':
		e.space, e.hold = e.hold, e.space
	case 'y':
		e.transliterate(s.mapping)
	case 'z':
		e.space.text = e.space.text[:0]
	}
	return nil
}

// list shows the pattern space without ambiguity.
func (e *editor) list(width int) {
	var row []byte
	for _, b := range e.space.text {
		shown := string(b)
		if i := strings.IndexByte("\\\a\b\f\n\r\t\v", b); i >= 0 {
			shown = `\` + `\abfnrtv`[i:i+1]
		} else if b < ' ' || b > '~' {
			shown = fmt.Sprintf(`\%03o`, b)
		}
		if width > 0 && len(row)+len(shown) > width-1 {
			row = append(row, '\\', '\n')
			e.writeText(row)
			row = row[:0]
		}
		if row = append(row, shown...); width <= 0 {
			e.writeText(row)
			row = row[:0]
		}
	}
	e.write(e.out, append(row, '$'), true)
}
