package gitcmd

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

const (
	// maxDeltaChain is git's own limit.
	maxDeltaChain = 4095
	// maxCacheBytes bounds the objects that one pack keeps as bases for deltas.
	maxCacheBytes = 16 << 20
)

// pack reads a packfile. Unlike go-git's reader, it counts each object's size before it inflates or patches it.
type pack struct {
	g       *git
	scanner *packfile.Scanner
	offsets map[hash]int64
	sorted  []hash
	cache   map[int64]packed
	cached  int64
}

type packed struct {
	kind plumbing.ObjectType
	data []byte
}

func (g *git) openPack(name string) *pack {
	f := must(g.FS.OpenFile(name, os.O_RDONLY, 0))
	g.cleanups = append(g.cleanups, func() { _ = f.Close() })
	return &pack{g: g, scanner: packfile.NewScanner(f), offsets: map[hash]int64{}, cache: map[int64]packed{}}
}

func (g *git) allPacks() []*pack {
	if g.packs != nil {
		return g.packs
	}
	defer g.scope()()
	g.packs = []*pack{}
	for _, file := range g.readDir(g.gitDir + "/objects/pack") {
		name, isIndex := strings.CutSuffix(g.gitDir+"/objects/pack/"+file.Name(), ".idx")
		if !isIndex {
			continue
		}
		data, index := g.readFile(name+".idx"), idxfile.NewMemoryIndex()
		const countAt, leastPerObject = 8 + 255*4, 28
		if len(data) < countAt+4 || int(binary.BigEndian.Uint32(data[countAt:])) > len(data)/leastPerObject {
			fatalf("the index of %s.pack is corrupt", name)
		}
		g.reserve(4 * len(data))
		check(idxfile.NewDecoder(bytes.NewReader(data)).Decode(index))
		p, entries := g.openPack(name+".pack"), must(index.Entries())
		for e, err := entries.Next(); !errors.Is(err, io.EOF); e, err = entries.Next() {
			check(err)
			p.offsets[e.Hash], p.sorted = int64(e.Offset), append(p.sorted, e.Hash)
		}
		g.packs = append(g.packs, p)
	}
	return g.packs
}

func (g *git) findPacked(id hash) (*pack, int64) {
	for _, p := range g.allPacks() {
		if offset, found := p.offsets[id]; found {
			return p, offset
		}
	}
	return nil, 0
}

// exactBuffer refuses more bytes than it has room for.
type exactBuffer []byte

func (b *exactBuffer) Write(p []byte) (int, error) {
	if len(p) > cap(*b)-len(*b) {
		return 0, errors.New("an object of the pack is longer than its header says")
	}
	*b = append(*b, p...)
	return len(p), nil
}

// inflate returns the content that follows the header which was just read.
func (p *pack) inflate(header *packfile.ObjectHeader) (data []byte, crc uint32) {
	if header.Length < 0 {
		fatalf("an object of the pack has a negative size")
	}
	p.g.reserveInScope(int(header.Length))
	content := make(exactBuffer, 0, header.Length)
	_, crc, err := p.scanner.NextObject(&content)
	check(err)
	return content, crc
}

// chain returns the offsets from an object down to one that is whole or cached. It
// returns nil if a delta is based on a hash that the pack does not have, so far.
func (p *pack) chain(offset int64) []int64 {
	for offsets := []int64{offset}; len(offsets) <= maxDeltaChain+1; offsets = append(offsets, offset) {
		if _, found := p.cache[offset]; found {
			return offsets
		}
		switch header := must(p.scanner.SeekObjectHeader(offset)); header.Type {
		case plumbing.OFSDeltaObject:
			offset = header.OffsetReference
		case plumbing.REFDeltaObject:
			if offset = p.offsets[header.Reference]; offset == 0 {
				return nil
			}
		default:
			return offsets
		}
	}
	fatalf("a chain of deltas is longer than %d", maxDeltaChain)
	return nil
}

// read returns the object at an offset.
func (p *pack) read(offset int64) (plumbing.ObjectType, []byte) {
	chain := p.chain(offset)
	if chain == nil {
		fatalf("the pack lacks the base of a delta")
	}
	var o packed
	end := p.g.scope()
	for _, offset := range slices.Backward(chain) {
		if cached, found := p.cache[offset]; found {
			o = cached
		} else {
			o = p.apply(o, offset)
			p.remember(offset, o)
		}
		end()
		p.g.reserveInScope(len(o.data))
	}
	return o.kind, o.data
}

// apply returns the object at an offset, which may be a delta on base.
func (p *pack) apply(base packed, offset int64) packed {
	header := must(p.scanner.SeekObjectHeader(offset))
	data, _ := p.inflate(header)
	if !header.Type.IsDelta() {
		return packed{header.Type, data}
	}
	// A delta starts with the sizes of its base and of its result.
	_, n := binary.Uvarint(data)
	size, m := binary.Uvarint(data[max(n, 0):])
	if n <= 0 || m <= 0 || size > math.MaxInt64/4 {
		fatalf("the pack has a corrupt delta")
	}
	p.g.reserveInScope(2 * int(size)) // its buffer grows by doubling
	return packed{base.kind, must(packfile.PatchDelta(base.data, data))}
}

func (p *pack) remember(offset int64, o packed) {
	size, room := int64(cap(o.data)+entryBytes), min(maxCacheBytes, p.g.Budget.Room()/8)
	if p.cached+size > room {
		p.g.Release(p.cached)
		p.cache, p.cached = map[int64]packed{}, 0
	}
	if size <= room {
		p.g.reserve(int(size))
		p.cache[offset], p.cached = o, p.cached+size
	}
}

// receivePack stores a packfile, with the index that it works out.
func (g *git) receivePack(r io.Reader) {
	incoming := g.gitDir + "/objects/pack/incoming"
	g.replace(incoming, 0o444, func(w io.Writer) { must(io.Copy(w, r)) })
	p, index := g.openPack(incoming), &idxfile.Writer{}
	_, count, err := p.scanner.Header()
	check(err)
	size := 2 * entryBytes * int(count)
	g.reserve(size)
	check(index.OnHeader(count))
	type place struct {
		offset int64
		crc    uint32
	}
	add := func(at place, kind plumbing.ObjectType, data []byte) {
		id := plumbing.ComputeHash(kind, data)
		p.offsets[id] = at.offset
		index.Add(id, uint64(at.offset), at.crc)
	}
	var deltas []place
	end := g.scope()
	for range count {
		header := must(p.scanner.NextObjectHeader())
		if data, crc := p.inflate(header); header.Type.IsDelta() {
			deltas = append(deltas, place{header.Offset, crc})
		} else {
			add(place{header.Offset, crc}, header.Type, data)
		}
		end()
	}
	checksum := must(p.scanner.Checksum())
	for before := -1; len(deltas) > 0; {
		if len(deltas) == before {
			fatalf("the pack lacks the base of a delta")
		}
		before = len(deltas)
		deltas = slices.DeleteFunc(deltas, func(at place) bool {
			defer end()
			check(g.Err())
			if p.chain(at.offset) == nil {
				return false
			}
			kind, data := p.read(at.offset)
			add(at, kind, data)
			return true
		})
	}
	check(index.OnFooter(checksum))
	name := g.gitDir + "/objects/pack/pack-" + checksum.String()
	check(g.FS.Rename(incoming, name+".pack"))
	g.replace(name+".idx", 0o444, func(w io.Writer) {
		buffered := bufio.NewWriter(w)
		must(idxfile.NewEncoder(buffered).Encode(must(index.Index())))
		check(buffered.Flush())
	})
	g.Release(int64(size) + p.cached)
	g.packs, p.cache, p.offsets = nil, nil, nil
}
