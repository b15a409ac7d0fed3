package vsh

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/awk"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/grep"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/jq"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/sed"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/textcmd"
)

// bundled is the one table of commands that all shells share. It is never changed.
var bundled = sync.OnceValue(func() map[string]*command.Command {
	return byName(slices.Concat(textcmd.Commands(), grep.Commands(), sed.Commands(), awk.Commands(), jq.Commands()))
})

func byName(commands []command.Command) map[string]*command.Command {
	table := make(map[string]*command.Command, len(commands))
	for i := range commands {
		table[commands[i].Name] = &commands[i]
	}
	return table
}

// commands returns those that the options add.
func (o Options) commands() (map[string]*command.Command, error) {
	for _, c := range o.Commands {
		if c.Name == "" || strings.Contains(c.Name, "/") || c.Run == nil {
			return nil, fmt.Errorf("the command %q needs a name without a slash, and a Run function", c.Name)
		}
	}
	return byName(slices.Clone(o.Commands)), nil
}
