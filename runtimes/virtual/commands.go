package virtual

import (
	"errors"
	"fmt"
	"io"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// processKey leads from a command's context to its tree's [process].
type processKey struct{}

// Commands returns those that need a [Launcher]'s terminal, for its shell's options.
func Commands() []command.Command {
	return []command.Command{
		{Name: "stty", Help: "Usage: stty size | echo | -echo | icanon | -icanon | sane ...\n", Run: stty},
		{Name: "clear", Help: "Usage: clear\n", Run: func(c *command.Call) error {
			_, err := io.WriteString(c.Stdout, "\x1b[H\x1b[2J\x1b[3J")
			return err
		}},
	}
}

func stty(c *command.Call) error {
	p, _ := c.Context.Value(processKey{}).(*process)
	if p == nil || p.terminal == nil {
		return errors.New("'standard input': Inappropriate ioctl for device")
	}
	for _, arg := range c.Args[1:] {
		switch echo, lines := p.terminal.Mode(); arg {
		case "size":
			size := p.size.Load()
			if _, err := fmt.Fprintln(c.Stdout, size.Rows, size.Cols); err != nil {
				return err
			}
		case "echo", "-echo":
			p.terminal.SetMode(arg == "echo", lines)
		case "icanon", "-icanon":
			p.terminal.SetMode(echo, arg == "icanon")
		case "sane":
			p.terminal.SetMode(true, true)
		default:
			return fmt.Errorf("'%s' is not supported; see stty --help", arg)
		}
	}
	return nil
}
