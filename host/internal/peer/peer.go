// Package peer finds the other end of a TCP connection, where that is on this machine.
package peer

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// Socket is an end of a connection.
type Socket struct {
	// Inode is zero once no process holds it.
	Inode uint64
	UID   int
}

// Find returns the socket that is connected from one address to another. Only Linux lists them.
func Find(from, to netip.AddrPort) (Socket, bool) {
	from, to = plain(from), plain(to)
	// The list is not read in one step, and can skip an entry while others come and go.
	for range 3 {
		for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
			if socket, found := search(table, from, to); found {
				return socket, true
			}
		}
	}
	return Socket{}, false
}

func plain(a netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(a.Addr().Unmap().WithZone(""), a.Port())
}

func search(table string, from, to netip.AddrPort) (socket Socket, found bool) {
	f, err := os.Open(table)
	if err != nil {
		return socket, false
	}
	defer f.Close()
	for lines := bufio.NewScanner(f); lines.Scan(); {
		if fields := strings.Fields(lines.Text()); len(fields) > 9 && parse(fields[1]) == from && parse(fields[2]) == to {
			socket.UID, _ = strconv.Atoi(fields[7])                // the kernel wrote it
			socket.Inode, _ = strconv.ParseUint(fields[9], 10, 64) // likewise
			return socket, true
		}
	}
	return socket, false
}

// parse reads an address as the kernel prints it: in hex, by words in the machine's byte order.
func parse(text string) netip.AddrPort {
	host, port, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(host) // the heading is no address
	for i := 0; i+4 <= len(raw); i += 4 {
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	addr, _ := netip.AddrFromSlice(raw)
	number, _ := strconv.ParseUint(port, 16, 16) // likewise
	return plain(netip.AddrPortFrom(addr, uint16(number)))
}
