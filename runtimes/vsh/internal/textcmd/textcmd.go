// Package textcmd holds the virtual shell's filters, from sort and cut to od
// and sha256sum. They print what Debian 12's do in the locale C.UTF-8.
package textcmd

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// Commands returns the commands of this package.
func Commands() (commands []command.Command) {
	for _, t := range []tool{
		headTool(), tailTool(), wcTool(), cutTool(), uniqTool(), trTool(), sortTool(), tacTool(), revTool(), shufTool(), odTool(),
		nlTool(), pasteTool(), commTool(), joinTool(), columnTool(), foldTool(), expandTool(), unexpandTool(),
		xxdTool(), hexdumpTool(), fmtTool(), numfmtTool(), iconvTool(), envsubstTool(), stringsTool(), base64Tool(), base32Tool(),
		checksum{"MD5", md5.New}.tool(), checksum{"SHA1", sha1.New}.tool(), checksum{"SHA224", sha256.New224}.tool(),
		checksum{"SHA256", sha256.New}.tool(), checksum{"SHA384", sha512.New384}.tool(), checksum{"SHA512", sha512.New}.tool(),
	} {
		commands = append(commands, t.command())
	}
	return commands
}
