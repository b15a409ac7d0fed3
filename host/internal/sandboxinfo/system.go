package sandboxinfo

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	systemTimeout = 5 * time.Second
	// maxPorts bounds System.OccupiedPorts. The lowest are kept.
	maxPorts = 256
)

// systemScript prints key=value lines, with ports in Go's integer syntax. State
// 0A is LISTEN. Its second half is for macOS.
const systemScript = `
exec 2>/dev/null
echo "zone=${TZ:-$(date +%Z)}"
if [ -r /proc/net/tcp ]; then
	grep -h ' 0A ' /proc/net/tcp /proc/net/tcp6 | while read -r _ addr _; do echo "port=0x${addr##*:}"; done
	[ -r /etc/os-release ] && . /etc/os-release
	echo "version=${PRETTY_NAME:-$(uname -r)}"
else
	netstat -an -p tcp | grep LISTEN | while read -r _ _ _ addr _; do echo "port=${addr##*[.:]}"; done
	echo "version=$(sw_vers -productVersion || uname -r)"
fi
`

func (s Source) system(ctx context.Context) System {
	var report []byte
	if !s.Level.Emulated {
		ctx, cancel := context.WithTimeout(ctx, systemTimeout)
		defer cancel()
		report, _ = s.Run(ctx, []string{"/bin/sh", "-c", systemScript}) // the rest is still worth a reply
	}
	sys := parseSystem(string(report))
	sys.OS = cmp.Or(map[string]string{"linux": "Linux", "darwin": "Darwin"}[runtime.GOOS], runtime.GOOS)
	sys.Arch = cmp.Or(map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH], runtime.GOARCH)
	sys.User, sys.HomeDir, sys.Workspace = s.User, s.Home, s.Workspace
	return sys
}

func parseSystem(report string) System {
	sys := System{Timezone: "UTC", OccupiedPorts: []string{}}
	ports := make(map[uint64]bool)
	for line := range strings.Lines(report) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), "="); key {
		case "zone":
			sys.Timezone = cmp.Or(value, sys.Timezone)
		case "version":
			sys.OSVersion = value
		case "port":
			if port, err := strconv.ParseUint(value, 0, 16); err == nil {
				ports[port] = true
			}
		}
	}
	for _, port := range slices.Sorted(maps.Keys(ports))[:min(len(ports), maxPorts)] {
		sys.OccupiedPorts = append(sys.OccupiedPorts, strconv.FormatUint(port, 10))
	}
	return sys
}
