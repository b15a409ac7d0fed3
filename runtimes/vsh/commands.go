package vsh

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/awk"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/bc"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/diffcmd"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/expr"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/filecmd"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gitcmd"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/grep"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/jq"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/jscmd"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/netcmd"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/sed"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/syscmd"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/textcmd"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/wasicmd"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/yq"
)

// Network says what curl, wget and git may reach.
type Network = netcmd.Options

// Rule allows the URLs at and below a prefix.
type Rule = netcmd.Rule

// Module is a WASI program that becomes a command, such as CPython.
type Module = wasicmd.Module

// The paths at which Python looks among its [Module.Folders]: for pure-Python packages, and
// for the folder that holds python3.N, in a build whose standard library is not inside the module.
const (
	PythonPackages = wasicmd.PythonPackages
	PythonLibrary  = wasicmd.PythonLibrary
)

// bundled is the one table of commands that all shells share. It is never changed.
var bundled = sync.OnceValue(func() map[string]*command.Command {
	return byName(slices.Concat(
		textcmd.Commands(), diffcmd.Commands(), grep.Commands(), sed.Commands(), awk.Commands(), jq.Commands(), yq.Commands(), expr.Commands(), bc.Commands(),
		filecmd.Commands(), syscmd.Commands(), netcmd.Commands(Network{}), gitcmd.Commands(Network{}),
	))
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
	var added []command.Command
	if o.Python != nil {
		added = wasicmd.Python(o.Python)
	}
	if o.JavaScript != nil {
		added = append(added, jscmd.Commands(jscmd.Options{Engine: o.JavaScript, Network: *cmp.Or(o.Network, &Network{})})...)
	}
	added = append(added, wasicmd.Commands(wasicmd.Options{Modules: o.Modules})...)
	if o.Network != nil {
		if err := o.Network.Validate(); err != nil {
			return nil, err
		}
		added = slices.Concat(added, netcmd.Commands(*o.Network), gitcmd.Commands(*o.Network))
	}
	return byName(append(added, o.Commands...)), nil
}
