package gateway

import (
	"bytes"
	"container/list"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/sandhost/sandhost/runtimes"
)

const (
	// maxNames is how many names a sandbox has addresses for. The least recently used gives way.
	maxNames = 8192
	// Addresses end in 2 to 254: some programs refuse 0 and 255, and the first 1 is the sandbox's own.
	firstEnding, endings = 2, 253

	headerLine = "sandhost-names 1 %d\n"
	entryLine  = "%d %s\n"
)

var addressCount = endings << (24 - runtimes.NameAddresses.Bits())

var errNoAddress = errors.New("it has used up its made-up addresses, and gets new ones when it next starts")

// names gives each name a made-up address. Addresses are given out in order, and never twice: when
// a name is dropped, its address stands for nothing. The table is kept in a file, since a sandbox's
// own files can hold an address through a stop. It is not safe for concurrent use.
//
// The file is a header line with start, and then a line for each entry, the most recent last.
type names struct {
	file string
	// lines counts the entries in the file. If it is 0, the file is written anew.
	lines int
	// start is the index of the first address. It is random, so a fork is unlikely to meet its origin's.
	start int
	// given counts the addresses given out.
	given  int
	recent list.List // of entry, the most recently used first
	byName map[string]*list.Element
	byAddr map[netip.Addr]*list.Element
}

type entry struct {
	// serial is how many addresses were given out before this one.
	serial int
	name   string
	addr   netip.Addr
}

// loadNames reads a table. If it fails, the table that it returns is empty and can be used.
func loadNames(file string) (*names, error) {
	fresh := func(start int) *names {
		return &names{file: file, start: start, byName: map[string]*list.Element{}, byAddr: map[netip.Addr]*list.Element{}}
	}
	empty := fresh(rand.N(addressCount)) //nolint:gosec // it is no secret
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return empty, nil
	} else if err != nil {
		return empty, err
	}
	var start int
	if _, err := fmt.Sscanf(string(data), headerLine, &start); err != nil || start < 0 || start >= addressCount {
		return empty, fmt.Errorf("%s is damaged, or of a later Sandhost", file)
	}
	n := fresh(start)
	_, entries, _ := strings.Cut(string(data), "\n")
	for line := range strings.Lines(entries) {
		var serial int
		var name string
		// A crash can leave the last line cut short. Its address was never handed over.
		if _, err := fmt.Sscanf(line, entryLine, &serial, &name); err == nil && serial >= 0 && strings.HasSuffix(line, "\n") {
			n.insert(serial, name)
		}
	}
	if n.given >= addressCount {
		return empty, nil
	}
	return n, nil
}

// address returns the address that a name has, and counts that as a use.
func (n *names) address(name string) (netip.Addr, bool) {
	e, ok := n.use(n.byName[name])
	return e.addr, ok
}

// name returns the name that an address stands for, and counts that as a use.
func (n *names) name(addr netip.Addr) (string, bool) {
	e, ok := n.use(n.byAddr[addr])
	return e.name, ok
}

func (n *names) use(element *list.Element) (entry, bool) {
	if element == nil {
		return entry{}, false
	}
	n.recent.MoveToFront(element)
	return element.Value.(entry), true
}

// all yields the entries, the most recently used first.
func (n *names) all() iter.Seq[entry] {
	return func(yield func(entry) bool) {
		for element := n.recent.Front(); element != nil; element = element.Next() {
			if !yield(element.Value.(entry)) {
				return
			}
		}
	}
}

// add gives a new name an address, once the file has it.
func (n *names) add(name string) (netip.Addr, error) {
	if n.given >= addressCount {
		return netip.Addr{}, errNoAddress
	}
	if err := n.save(fmt.Appendf(nil, entryLine, n.given, name)); err != nil {
		n.lines = 0
		return netip.Addr{}, err
	}
	return n.insert(n.given, name), nil
}

func (n *names) insert(serial int, name string) netip.Addr {
	index := (n.start + serial%addressCount) % addressCount
	raw := runtimes.NameAddresses.Addr().As4()
	binary.BigEndian.PutUint32(raw[:], binary.BigEndian.Uint32(raw[:])+uint32(index/endings<<8+index%endings+firstEnding))
	e := entry{serial, name, netip.AddrFrom4(raw)}
	if earlier := n.byName[name]; earlier != nil { // the file has a name twice if it was dropped and came back
		n.drop(earlier)
	} else if n.recent.Len() == maxNames {
		n.drop(n.recent.Back())
	}
	element := n.recent.PushFront(e)
	n.byName[name], n.byAddr[e.addr], n.given = element, element, max(n.given, serial+1)
	return e.addr
}

func (n *names) drop(element *list.Element) {
	e := n.recent.Remove(element).(entry)
	delete(n.byName, e.name)
	delete(n.byAddr, e.addr)
}

// save adds a line to the file, which it writes anew before that holds too many dropped names.
func (n *names) save(line []byte) error {
	if n.lines > 0 && n.lines < 2*maxNames {
		n.lines++
		file, err := os.OpenFile(n.file, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		_, err = file.Write(line)
		return errors.Join(err, file.Close())
	}
	var whole bytes.Buffer
	fmt.Fprintf(&whole, headerLine, n.start)
	for element := n.recent.Back(); element != nil; element = element.Prev() {
		e := element.Value.(entry)
		fmt.Fprintf(&whole, entryLine, e.serial, e.name)
	}
	whole.Write(line)
	n.lines = n.recent.Len() + 1
	return renameio.WriteFile(n.file, whole.Bytes(), 0o600, renameio.WithTempDir(filepath.Dir(n.file)))
}
