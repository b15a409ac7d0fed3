package diffcmd

import (
	"bytes"
	"math"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// Edit replaces the lines From[0] to To[0] of the old file with From[1] to To[1] of the new.
type Edit struct{ From, To [2]int }

// Spaces says which differences in white space do not count, as diff's -w, -b and -Z do.
type Spaces struct{ All, Amount, Trailing bool }

// Edits compares the lines of two files, for commands that print a diff of their own.
func Edits(c *command.Call, lines [2][][]byte, ignored Spaces) ([]Edit, error) {
	d := differ{Call: c, context: math.MaxInt32, leniency: leniency{allSpace: ignored.All, spaceChange: ignored.Amount, trailingSpace: ignored.Trailing}}
	files := [2]*operand{{lines: lines[0]}, {lines: lines[1]}}
	if ignored != (Spaces{}) { // the text's size then stands for the copies of its lines
		files[0].text, files[1].text = bytes.Join(lines[0], nil), bytes.Join(lines[1], nil)
	}
	changes, err := d.changes(files)
	edits := make([]Edit, len(changes))
	for i, change := range changes {
		edits[i] = Edit{change.from, change.to}
	}
	return edits, err
}
