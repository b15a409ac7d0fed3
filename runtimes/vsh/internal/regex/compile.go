package regex

import (
	"slices"
	"unicode"
	"unicode/utf8"
)

type opcode uint8

const (
	opSet     opcode = iota // takes a character of the set
	opSplit                 // goes on at x, or else at y
	opStar                  // takes as many characters of the set as it can
	opJump                  // goes on at x
	opAssert                // goes on if the assertion holds
	opSave                  // stores the position in slot x
	opAgain                 // leaves a loop for y, if its round took nothing since slot x
	opBackref               // takes the text of group x again; y is 1 to ignore case
	opFail
	opMatch
)

type instruction struct {
	op     opcode
	assert assertion
	x, y   int32
	fork   int32 // the number of an opSplit or opStar
	set    *set
}

// program is a pattern as a nondeterministic automaton, with what is known of its matches.
type program struct {
	code                 []instruction
	groups, slots, forks int
	names                map[string]int
	budget               int // of nodes still to be compiled

	bytes, longest, backrefs bool
	wordy                    bool // some assertion is about words
	anchored, nullable       bool
	first                    [256]bool // the bytes with which a match can start

	required string
	// prefixed says that a match starts with required, and literal that it has no more.
	prefixed, literal bool
	clues             []string
}

func (p *program) compile(tree *node) error {
	p.slots, p.budget = 2*p.groups+2, 4*weigh(tree)+200_000
	if p.emit(tree); p.budget < 0 || len(p.code) > maxInstructions {
		return errTooBig
	}
	p.add(instruction{op: opMatch})
	p.findRequired(tree)
	p.anchored = !p.findFirst(true)
	p.findFirst(false)
	return nil
}

func weigh(n *node) int {
	total := 1
	for _, sub := range n.subs {
		total += weigh(sub)
	}
	return total
}

func (p *program) add(in instruction) int32 {
	if in.op == opSplit || in.op == opStar {
		in.fork = int32(p.forks)
		p.forks++
	}
	p.code = append(p.code, in)
	return p.here() - 1
}

func (p *program) here() int32 { return int32(len(p.code)) }

// aim has a split choose between the code that follows it and the code to come.
func (p *program) aim(split int32, lazy bool) {
	in := &p.code[split]
	if in.x, in.y = split+1, p.here(); lazy {
		in.x, in.y = in.y, in.x
	}
}

func (p *program) emit(n *node) {
	if p.budget--; p.budget < 0 {
		return
	}
	switch n.kind {
	case kindSet, kindChar:
		p.add(instruction{op: opSet, set: n.set})
	case kindAssert:
		p.wordy = p.wordy || n.assert >= wordEdge
		p.add(instruction{op: opAssert, assert: n.assert})
	case kindBackref:
		p.backrefs = true
		if at := p.add(instruction{op: opBackref, x: n.min}); n.lazy {
			p.code[at].y = 1
		}
	case kindGroup:
		p.add(instruction{op: opSave, x: 2 * n.min})
		p.emit(n.subs[0])
		p.add(instruction{op: opSave, x: 2*n.min + 1})
	case kindSequence:
		for _, sub := range n.subs {
			p.emit(sub)
		}
	case kindChoice:
		p.emitChoice(n.subs)
	case kindRepeat:
		p.emitRepeat(n)
	}
}

func (p *program) emitChoice(branches []*node) {
	if len(branches) == 0 {
		p.add(instruction{op: opFail})
		return
	}
	var jumps []int32
	for _, branch := range branches[:len(branches)-1] {
		split := p.add(instruction{op: opSplit})
		p.emit(branch)
		jumps = append(jumps, p.add(instruction{op: opJump}))
		p.aim(split, false)
	}
	p.emit(branches[len(branches)-1])
	for _, jump := range jumps {
		p.code[jump].x = p.here()
	}
}

func (p *program) emitRepeat(n *node) {
	body := n.subs[0]
	for i := int32(0); i < n.min && p.budget >= 0; i++ {
		p.emit(body)
	}
	switch {
	case n.max >= 0:
		var splits []int32
		for i := n.min; i < n.max && p.budget >= 0; i++ {
			splits = append(splits, p.add(instruction{op: opSplit}))
			p.emit(body)
		}
		for _, split := range splits {
			p.aim(split, n.lazy)
		}
	case body.set != nil && !n.lazy:
		p.add(instruction{op: opStar, set: body.set})
	default:
		split, slot := p.add(instruction{op: opSplit}), int32(p.slots)
		p.slots++
		p.add(instruction{op: opSave, x: slot})
		p.emit(body)
		p.add(instruction{op: opAgain, x: slot, y: p.here() + 2})
		p.add(instruction{op: opJump, x: split})
		p.aim(split, n.lazy)
	}
}

// findRequired looks for the longest run of plain characters that no match can avoid.
func (p *program) findRequired(tree *node) {
	var run, best []byte
	var choice *node
	breaks := 0
	var walk func(*node)
	walk = func(n *node) {
		switch {
		case n.kind == kindSequence || n.kind == kindGroup:
			for _, sub := range n.subs {
				walk(sub)
			}
		case n.kind == kindChar && (n.char < rawByte || p.bytes) && (!n.set.fold || unicode.SimpleFold(n.char) == n.char):
			if run = encode(run, n.char); len(run) > len(best) {
				best, p.prefixed = run, breaks == 0
			}
		default:
			if n.kind == kindRepeat && n.min > 0 {
				walk(n.subs[0])
			} else if n.kind == kindChoice && choice == nil {
				choice = n
			}
			run = nil
			breaks++
		}
	}
	walk(tree)
	p.required, p.literal = string(best), breaks == 0 && len(best) > 0
	if len(best) > 0 {
		p.clues = []string{p.required}
	}
	const mostClues = 8
	if len(best) > 1 || choice == nil || len(choice.subs) > mostClues {
		return
	}
	var clues []string
	for _, sub := range choice.subs {
		branch := &program{bytes: p.bytes}
		if branch.findRequired(sub); len(branch.required) < 2 {
			return
		}
		clues = append(clues, branch.required)
	}
	p.clues = clues
}

// findFirst marks the bytes that start a match, and reports whether anything is
// reached. With inside, it leaves out the paths that need the start of the text.
func (p *program) findFirst(inside bool) (reached bool) {
	seen := make([]bool, len(p.code))
	for todo := []int32{0}; len(todo) > 0; {
		pc := todo[len(todo)-1]
		if todo = todo[:len(todo)-1]; seen[pc] {
			continue
		}
		seen[pc] = true
		switch in := &p.code[pc]; in.op {
		case opSet, opStar:
			reached = true
			wide := !p.bytes && !in.set.narrow()
			for b := range p.first {
				p.first[b] = p.first[b] || in.set.hasByte(byte(b)) || wide && b >= utf8.RuneSelf
			}
			if in.op == opStar {
				todo = append(todo, pc+1)
			}
		case opSplit:
			todo = append(todo, in.x, in.y)
		case opJump:
			todo = append(todo, in.x)
		case opMatch, opBackref:
			reached, p.nullable = true, true
		case opFail:
		default:
			if !inside || in.op != opAssert || in.assert != textStart {
				todo = append(todo, pc+1)
			}
		}
	}
	return reached
}

// byteClasses numbers the bytes so that those which the pattern cannot tell
// apart are alike, and returns the count. Class 0 has the parts of longer characters.
func (p *program) byteClasses(class *[256]uint16) int {
	limit, count := utf8.RuneSelf, 2
	if p.bytes {
		limit = len(class)
	}
	for b := range limit {
		class[b] = 1
	}
	tables := [][4]uint64{{1 << '\n'}}
	if p.wordy {
		tables = append(tables, (&set{classes: []func(rune) bool{isWord}}).seal().table)
	}
	for _, in := range p.code {
		if in.set != nil {
			tables = append(tables, in.set.table)
		}
	}
	slices.SortFunc(tables, func(a, b [4]uint64) int { return slices.Compare(a[:], b[:]) })
	for _, table := range slices.Compact(tables) {
		var renamed [2 * (len(class) + 1)]uint16
		count = 1
		for b := range limit {
			key := 2*class[b] + uint16(table[b>>6]>>(b&63)&1)
			if renamed[key] == 0 {
				renamed[key] = uint16(count)
				count++
			}
			class[b] = renamed[key]
		}
	}
	return count
}
