// Package filecmd has the commands of the virtual shell that make, list, copy and pack files.
package filecmd

import (
	"errors"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// Commands returns them all.
func Commands() []command.Command {
	return gnu.Commands(
		catTool(), cpTool(), mvTool(), lnTool(), installTool(), rmTool(), rmdirTool(), mkdirTool(), mktempTool(), touchTool(), truncateTool(), chmodTool(),
		readlinkTool(), realpathTool(), lsTool(), statTool(), duTool(), treeTool(), findTool(), splitTool(), fileTool(),
		gzipTool("gzip"), gzipTool("gunzip", "-d"), gzipTool("zcat", "-dc"), tarTool(),
		gnu.Tool{Name: "mkfifo", Usage: "NAME...", About: "Named pipes are not supported.", Flags: "m|mode=", Run: func(*gnu.Run) error {
			return errors.New("the virtual shell has no named pipes; use a pipeline, <(...) or a file")
		}},
	)
}
