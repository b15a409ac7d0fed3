package filecmd

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// sniffed is how much of a file decides its type.
const sniffed = 1 << 20

func fileTool() gnu.Tool {
	return gnu.Tool{
		Name: "file", Usage: "[OPTION]... FILE...", About: "Tell the type of files from their content.", MinOperands: 1, Run: identifyAll,
		Flags: "b|brief i|mime mime-type mime-encoding L|dereference h|no-dereference N|no-pad F|separator= E",
	}
}

type fileType struct{ words, mime, charset string }

func identifyAll(r *gnu.Run) (status error) {
	label := func(name string) string {
		if name == "-" {
			return "/dev/stdin"
		}
		return name
	}
	widest := 0
	for _, name := range r.Operands {
		widest = max(widest, widthOf(name))
	}
	for _, name := range r.Operands {
		if r.Err() != nil {
			break
		}
		if !r.Has("b") {
			if r.Print(label(name), r.Get("F", ":"), " "); !r.Has("N") {
				r.Print(strings.Repeat(" ", widest-widthOf(name)))
			}
		}
		t, err := identify(r, name)
		switch mime, charset := r.Has("i", "mime-type"), r.Has("i", "mime-encoding"); {
		case err != nil && r.Has("E"):
			r.Printf("ERROR: cannot stat `%s' (%s)\n", name, command.Reason(err))
			status = command.Exit(1)
		case err != nil:
			r.Printf("cannot open `%s' (%s)\n", name, command.Reason(err))
		case mime && charset && t.mime != "inode/symlink":
			r.Print(t.mime, "; charset=", cmp.Or(t.charset, "binary"), "\n")
		case mime:
			r.Print(t.mime, "\n")
		case charset:
			r.Print(cmp.Or(t.charset, "binary"), "\n")
		default:
			r.Print(t.words, "\n")
		}
	}
	return status
}

func identify(r *gnu.Run, name string) (fileType, error) {
	size := int64(-1)
	if name != "-" {
		info, err := statFile(r, name, r.Last("L", "h") == "L")
		switch {
		case err != nil:
			return fileType{}, err
		case isLink(info):
			target, err := r.FS.Readlink(r.Path(name))
			words := "symbolic link to " + target
			if _, err := statFile(r, name, true); err != nil {
				words = "broken " + words
			}
			return fileType{words: words, mime: "inode/symlink"}, err
		case !info.Mode().IsRegular():
			kind := kindOf(info.Mode())
			return fileType{words: strings.TrimSuffix(kind.words, " file"), mime: "inode/" + cmp.Or(map[string]string{"c": "chardevice", "b": "blockdevice"}[kind.ls], kind.words)}, nil
		}
		size = info.Size()
	}
	f, err := r.Open(name)
	if err != nil {
		return fileType{}, err
	}
	defer f.Close()
	var content bytes.Buffer
	_, err = r.Copy(&content, io.LimitReader(f, sniffed))
	data := content.Bytes()
	switch t, known := binaryType(data, size); {
	case len(data) == 0:
		return fileType{words: "empty", mime: "inode/x-empty"}, err
	case len(data) == 1:
		return fileType{words: "very short file (no magic)", mime: "application/octet-stream"}, err
	case known:
		return t, err
	}
	return textType(data), err
}

func binaryType(data []byte, size int64) (fileType, bool) {
	// Padding makes the fields of a header that is cut short read as zero.
	head := string(data[:min(len(data), 512)]) + strings.Repeat("\x00", 512)
	little := func(at int) uint32 { return binary.LittleEndian.Uint32([]byte(head[at:])) }
	big := func(at int) uint32 { return binary.BigEndian.Uint32([]byte(head[at:])) }
	for _, kind := range []struct {
		at                 int
		magic, mime, words string
	}{
		{0, "\x1f\x8b", "application/gzip", gzipWords(head, data, size)},
		{0, "\x89PNG\r\n\x1a\n", "image/png", fmt.Sprintf("PNG image data, %d x %d, %d-bit%s, %sinterlaced", big(16), big(20), head[24],
			map[byte]string{0: " grayscale", 2: "/color RGB", 3: " colormap", 4: " gray+alpha", 6: "/color RGBA"}[head[25]], map[byte]string{0: "non-"}[head[28]])},
		{0, "GIF8", "image/gif", fmt.Sprintf("GIF image data, version %s, %d x %d", head[3:6], little(6)&0xffff, little(6)>>16)},
		{0, "\xff\xd8\xff", "image/jpeg", "JPEG image data"},
		{8, "WEBP", "image/webp", "RIFF (little-endian) data, Web/P image"},
		{8, "WAVE", "audio/x-wav", "RIFF (little-endian) data, WAVE audio"},
		{4, "ftyp", "video/mp4", "ISO Media"},
		{0, "%PDF-", "application/pdf", "PDF document, version " + head[5:8]},
		{0, "PK\x03\x04", "application/zip", "Zip archive data"},
		{0, "BZh", "application/x-bzip2", "bzip2 compressed data, block size = " + head[3:4] + "00k"},
		{0, "\xfd7zXZ\x00", "application/x-xz", "XZ compressed data, checksum " + map[byte]string{0: "NONE", 1: "CRC32", 4: "CRC64", 10: "SHA-256"}[head[7]]},
		{0, "\x28\xb5\x2f\xfd", "application/zstd", "Zstandard compressed data (v0.8+)"},
		{0, "\x7fELF", "application/x-executable", fmt.Sprintf("ELF %d-bit %s %s", 32*int(head[4]), map[byte]string{1: "LSB", 2: "MSB"}[head[5]],
			map[byte]string{1: "relocatable", 2: "executable", 3: "shared object", 4: "core file"}[head[16]|head[17]])},
		{0, "\x00asm", "application/wasm", fmt.Sprintf("WebAssembly (wasm) binary module version %#x (MVP)", little(4))},
		{0, "SQLite format 3\x00", "application/vnd.sqlite3", "SQLite 3.x database"},
		{257, "ustar  \x00", "application/x-tar", "POSIX tar archive (GNU)"},
		{257, "ustar\x00", "application/x-tar", "POSIX tar archive"},
	} {
		if strings.HasPrefix(head[kind.at:], kind.magic) {
			return fileType{words: kind.words, mime: kind.mime}, true
		}
	}
	return fileType{}, false
}

func gzipWords(head string, data []byte, size int64) string {
	words := "gzip compressed data"
	if name, _, _ := strings.Cut(head[10:], "\x00"); head[3]&0x0c == 0x08 {
		words += `, was "` + gnu.Escape(name, "") + `"`
	}
	if when := binary.LittleEndian.Uint32([]byte(head[4:8])); when != 0 {
		words += ", last modified: " + time.Unix(int64(when), 0).UTC().Format(time.ANSIC)
	}
	words += map[byte]string{2: ", max compression", 4: ", max speed"}[head[8]] + map[byte]string{3: ", from Unix"}[head[9]]
	if size == int64(len(data)) && size > 18 {
		words += fmt.Sprintf(", original size modulo 2^32 %d", binary.LittleEndian.Uint32(data[size-4:]))
	}
	return words
}

func textType(data []byte) fileType {
	if len(data) == sniffed { // its last character may be cut
		data = data[:max(bytes.LastIndexByte(data, '\n')+1, sniffed/2)]
	}
	t := fileType{"ASCII text", "text/plain", "us-ascii"}
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		return fileType{"Unicode text, UTF-16, little-endian text", "text/plain", "utf-16le"}
	case slices.ContainsFunc(data, func(b byte) bool { return b < '\a' || b > '\r' && b < ' ' && b != 0x1b || b == 0x7f }):
		return fileType{words: "data", mime: "application/octet-stream"}
	case bytes.HasPrefix(data, []byte("\ufeff")):
		t.words, t.charset = "Unicode text, UTF-8 (with BOM) text", "utf-8"
	case !utf8.Valid(data):
		t.words, t.charset = "ISO-8859 text", "iso-8859-1"
	case utf8.RuneCount(data) < len(data):
		t.words, t.charset = "Unicode text, UTF-8 text", "utf-8"
	}
	trimmed := bytes.TrimSpace(data)
	if len(trimmed) > 0 && (trimmed[0] == '{' || trimmed[0] == '[') && json.Valid(data) {
		return fileType{"JSON text data", "application/json", t.charset}
	}
	if reader := csv.NewReader(bytes.NewReader(data[:min(len(data), 8<<10)])); isTable(reader) {
		return fileType{"CSV text", "text/csv", t.charset}
	}
	if language, mime, script := languageOf(string(data[:min(len(data), 4<<10)])); language != "" {
		if t.words, t.mime = language+", "+t.words, mime; script {
			t.words += " executable"
		}
	}
	t.words += lineNotes(data)
	return t
}

func isTable(reader *csv.Reader) bool {
	const enough = 10
	for rows := range enough {
		if record, err := reader.Read(); err != nil {
			return rows > 1 && errors.Is(err, io.EOF)
		} else if len(record) < 3 {
			return false
		}
	}
	return true
}

func languageOf(text string) (words, mime string, script bool) {
	first, _, _ := strings.Cut(text, "\n")
	lower := strings.ToLower(text)
	starts := func(prefix string) bool { return strings.Contains("\n"+text, "\n"+prefix) }
	if line := strings.Fields(strings.TrimPrefix(first, "#!")); strings.HasPrefix(first, "#!") && len(line) > 0 {
		if path.Base(line[0]) == "env" && len(line) > 1 {
			line = line[1:]
		}
		known, ok := map[string][2]string{
			"sh": {"POSIX shell script", "text/x-shellscript"}, "bash": {"Bourne-Again shell script", "text/x-shellscript"}, "ruby": {"Ruby script", "text/x-ruby"},
			"python": {"Python script", "text/x-script.python"}, "node": {"Node.js script", "application/javascript"}, "perl": {"Perl script", "text/x-perl"},
		}[strings.TrimRight(path.Base(line[0]), gnu.Digits+".")]
		if !ok {
			known = [2]string{"a " + strings.Join(line, " ") + " script", "text/plain"}
		}
		return known[0], known[1], true
	}
	switch {
	case strings.HasPrefix(text, "<?xml"):
		return "XML 1.0 document", "text/xml", false
	case strings.HasPrefix(text, "<?php"):
		return "PHP script", "text/x-php", false
	case strings.Contains(lower, "<!doctype html") || strings.Contains(lower, "<html"):
		return "HTML document", "text/html", false
	case starts("#include"):
		return "C source", "text/x-c", false
	case starts("def ") && strings.Contains(text, "):\n") || starts("from ") && strings.Contains(text, " import "):
		return "Python script", "text/x-script.python", true
	}
	return "", "", false
}

func lineNotes(data []byte) (notes string) {
	const long = 300
	longest := 0
	for line := range bytes.Lines(data) {
		longest = max(longest, utf8.RuneCount(bytes.TrimRight(line, "\r\n")))
	}
	if longest > long {
		notes = fmt.Sprintf(", with very long lines (%d)", longest)
	}
	both := bytes.Count(data, []byte("\r\n"))
	var ends []string
	for i, count := range []int{both, bytes.Count(data, []byte("\r")) - both, bytes.Count(data, []byte("\n")) - both} {
		if count > 0 {
			ends = append(ends, []string{"CRLF", "CR", "LF"}[i])
		}
	}
	if list := strings.Join(ends, ", "); list != "LF" {
		notes += ", with " + cmp.Or(list, "no") + " line terminators"
	}
	if bytes.IndexByte(data, 0x1b) >= 0 {
		notes += ", with escape sequences"
	}
	return notes
}
