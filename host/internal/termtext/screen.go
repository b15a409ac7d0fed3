package termtext

import (
	"fmt"
	"io"
	"strings"

	"github.com/charmbracelet/x/vt"
)

// Screen is an emulated terminal that only displays.
type Screen struct{ emulator *vt.Emulator }

// NewScreen returns a blank screen.
func NewScreen(cols, rows int) *Screen {
	emulator := vt.NewEmulator(cols, rows)
	emulator.SetScrollbackSize(1)
	// The emulator answers queries on a pipe, and would wait for a reader.
	if answers, ok := emulator.InputPipe().(io.Closer); ok {
		_ = answers.Close()
	}
	return &Screen{emulator: emulator}
}

// Draw applies output at a size. Programs can print anything, so a panic in the
// emulator is an error here, after which the screen is of no further use.
func (s *Screen) Draw(output []byte, cols, rows int) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the terminal emulator failed on this output: %v", cause)
		}
	}()
	if s.emulator.Width() != cols || s.emulator.Height() != rows {
		s.emulator.Resize(cols, rows)
	}
	_, err = s.emulator.Write(output)
	return err
}

// Text returns the rows without trailing blanks.
func (s *Screen) Text() string {
	rows := strings.Split(s.emulator.String(), "\n")
	for i, row := range rows {
		rows[i] = strings.TrimRight(row, " \r")
	}
	return strings.TrimRight(strings.Join(rows, "\n"), "\n")
}
