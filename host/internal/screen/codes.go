package screen

// This file has the effect of each control character, escape sequence and control sequence.

func (s *Screen) control(b byte) {
	s.last = 0
	switch b {
	case '\n', '\v', '\f':
		if s.modes.newline {
			s.x = 0
		}
		s.index()
	case '\r':
		s.x = 0
	case '\b':
		s.x = max(0, min(s.x, s.cols-1)-1)
	case '\t':
		s.tab(1, 1)
	case 0x0e:
		s.pen.shift = 1
	case 0x0f:
		s.pen.shift = 0
	}
}

// escape acts on the characters that follow ESC.
func (s *Screen) escape(name string) {
	switch name {
	case "7":
		s.saveCursor()
	case "8":
		s.restoreCursor()
	case "D":
		s.index()
	case "E":
		s.x = 0
		s.index()
	case "M":
		if s.y == s.top {
			s.scrollDown(s.top, 1)
		}
		s.moveRows(-1)
	case "H":
		s.tabs[min(s.x, s.cols-1)] = true
	case "=", ">":
		s.modes.private.set(modeKeypad, name == "=")
	case "c":
		s.reset()
	default:
		if len(name) == 2 && (name[0] == '(' || name[0] == ')') {
			s.pen.graphics[name[0]-'('] = name[1] == '0'
		}
	}
}

func (s *Screen) controlSequence(command string, params []param) {
	first, second := params[0].value, 0
	if len(params) > 1 {
		second = params[1].value
	}
	n, x, line := max(first, 1), min(s.x, s.cols-1), &s.lines[s.y]
	switch command {
	case "m":
		s.pen.apply(params)
	case "H", "f":
		s.moveTo(second-1, s.origin()+n-1)
	case "A":
		s.moveRows(-n)
	case "B", "e":
		s.moveRows(n)
	case "C", "a":
		s.moveTo(x+n, s.y)
	case "D":
		s.moveTo(x-n, s.y)
	case "E":
		s.x = 0
		s.moveRows(n)
	case "F":
		s.x = 0
		s.moveRows(-n)
	case "G", "`":
		s.moveTo(n-1, s.y)
	case "d":
		s.moveTo(x, s.origin()+n-1)
	case "I":
		s.tab(n, 1)
	case "Z":
		s.tab(n, -1)
	case "J", "?J":
		s.eraseInDisplay(first)
	case "K", "?K":
		s.eraseInLine(first)
	case "X":
		s.x = x
		line.erase(x, x+n, s.cols, s.pen.bg)
	case "@":
		s.x = x
		line.insert(x, n, s.cols, s.pen.bg)
	case "P":
		s.x = x
		line.remove(x, n, s.cols, s.pen.bg)
	case "L", "M":
		s.editRows(command == "L", n)
	case "S":
		s.scrollUp(s.top, n)
	case "T":
		s.scrollDown(s.top, n)
	case "b":
		s.repeat(min(n, s.cols))
	case "g":
		switch first {
		case 3:
			clear(s.tabs)
		case 0:
			s.tabs[x] = false
		}
	case "r":
		s.setMargins(n, second)
	case "s":
		s.saveCursor()
	case "u":
		s.restoreCursor()
	case "h", "l":
		for _, p := range params {
			switch p.value {
			case 4:
				s.modes.insert = command == "h"
			case 20:
				s.modes.newline = command == "h"
			}
		}
	case "?h", "?l":
		for _, p := range params {
			s.setPrivateMode(p.value, command == "?h")
		}
	case " q":
		s.modes.cursorStyle = first
	case "!p":
		s.softReset()
	}
}

func (s *Screen) eraseInLine(part int) {
	from, to := 0, s.cols
	switch part {
	case 0:
		from = s.x
	case 1:
		to = s.x + 1
	}
	line := &s.lines[s.y]
	line.erase(from, to, s.cols, s.pen.bg)
	if from == 0 && part != 1 {
		line.wrapped = false
	}
}

func (s *Screen) eraseInDisplay(part int) {
	switch part {
	case 0:
		s.eraseInLine(0)
		s.clearRows(s.lines[s.y+1:])
	case 1:
		s.eraseInLine(1)
		s.clearRows(s.lines[:s.y])
		s.lines[s.y].wrapped = false
	case 2:
		s.clearRows(s.lines)
	case 3:
		if s.buffer == &s.main {
			s.history = history{}
		}
	}
}

// editRows inserts or deletes n rows at the cursor.
func (s *Screen) editRows(insert bool, n int) {
	switch {
	case s.y < s.top || s.y > s.bottom:
		s.x = min(s.x, s.cols-1)
		return
	case insert:
		s.scrollDown(s.y, n)
	default:
		s.scrollUp(s.y, n)
	}
	s.x = 0
}

// setMargins takes rows that count from 1. A bottom of 0 is the last.
func (s *Screen) setMargins(top, bottom int) {
	if bottom == 0 || bottom > s.rows {
		bottom = s.rows
	}
	if bottom > top {
		s.top, s.bottom = top-1, bottom-1
		s.moveTo(0, s.origin())
	}
}
