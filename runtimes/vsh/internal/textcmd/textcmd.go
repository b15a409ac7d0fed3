// Package textcmd holds the virtual shell's filters, from sort and cut to od
// and sha256sum. They print what Debian 12's do in the locale C.UTF-8.
package textcmd

import "github.com/sandhost/sandhost/runtimes/vsh/command"

// Commands returns the commands of this package.
func Commands() (commands []command.Command) {
	for _, t := range []tool{
		headTool(), tailTool(), wcTool(), cutTool(), uniqTool(), trTool(), sortTool(), tacTool(), revTool(), shufTool(), odTool(),
	} {
		commands = append(commands, t.command())
	}
	return commands
}
