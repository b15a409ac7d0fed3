package datetime

import (
	"encoding/binary"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // TZ must mean the same on a machine without zone files

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// maxZone bounds TZ, and with it what %Z prints.
const maxZone = 64

// Zone returns the zone that a value of TZ names, or else UTC. It is never the server's own.
func Zone(tz string) *time.Location {
	tz = strings.TrimPrefix(tz, ":")
	if tz == "" || tz == "UTC" || tz == "Local" || tz == "localtime" || len(tz) > maxZone {
		return time.UTC
	}
	if zone, err := time.LoadLocation(tz); err == nil {
		return zone
	}
	// Package time reads a POSIX rule only as the footer of a zone file, here one with no transitions.
	name := tz[:strings.IndexAny(tz+"/", "/+-,"+gnu.Digits)]
	if len(name) < 3 {
		name = "UTC"
	}
	block := append([]byte("TZif2"), make([]byte, 15+4*4)...)
	block = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(block, 1), uint32(len(name)+1))
	block = append(block, "\x00\x00\x00\x00\x00\x00"+name+"\x00"...)
	if zone, err := time.LoadLocationFromTZData(tz, fmt.Appendf(nil, "%s%s\n%s\n", block, block, tz)); err == nil {
		return zone
	}
	return time.UTC
}
