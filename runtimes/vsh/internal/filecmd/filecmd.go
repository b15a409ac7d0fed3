// Package filecmd has the commands of the virtual shell that make, list, copy and pack files.
package filecmd

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

// Commands returns them all.
func Commands() []command.Command {
	return gnu.Commands(
		catTool(), cpTool(), mvTool(), lnTool(), installTool(), rmTool(), rmdirTool(), mkdirTool(), mktempTool(), touchTool(), truncateTool(), chmodTool(), chownTool(),
		readlinkTool(), realpathTool(), lsTool(), statTool(), duTool(), treeTool(), findTool(), splitTool(), fileTool(),
		gzipTool("gzip"), gzipTool("gunzip", "-d"), gzipTool("zcat", "-dc"), xzTool("xz"), xzTool("unxz", "-d"), xzTool("xzcat", "-dc"),
		tarTool(), zipTool(), unzipTool(), ddTool(),
		gnu.Tool{Name: "mkfifo", Usage: "NAME...", About: "Named pipes are not supported.", Flags: "m|mode=", Run: func(*gnu.Run) error {
			return errors.New("the virtual shell has no named pipes; use a pipeline, <(...) or a file")
		}},
	)
}

func isUser(name string) bool { return name == gnu.User || name == fmt.Sprint(workspace.UserID) }

func zoneOf(r *gnu.Run) *time.Location { return datetime.Zone(r.Getenv("TZ")) }

// silence leaves only the exit code to tell of failures.
func silence(r *gnu.Run) { r.Stderr = io.Discard }
