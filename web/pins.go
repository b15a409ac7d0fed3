package web

import (
	"crypto/sha512"
	"encoding/base64"
	"io/fs"
	"path"
)

// Pin is one file of an npm package that the terminal loads.
type Pin struct {
	Package, Version, File string
	// Integrity is the file's hash, as a browser checks it.
	Integrity string
}

// Pins lists the files of xterm.js. A test holds them to package-lock.json.
func Pins() []Pin {
	return []Pin{
		{"@xterm/xterm", "6.0.0", "css/xterm.css", "sha384-n2n7twoohnW+d3myBKaUgl7DSiwidw6MkQy9oesGzkPpMjejKRR3XlnD+5yCdtBD"},
		{"@xterm/xterm", "6.0.0", "lib/xterm.js", "sha384-f/1U6Z9wM4D71a5eRXEZnyOTMOvjqxr2XLwh+Go1OvIl3L3tOcvUrzudnhbECwl4"},
		{"@xterm/addon-fit", "0.11.0", "lib/addon-fit.js", "sha384-txoiwu4RR2GD3qySbaj+BbzibkLbSJRcfqGYMu6z1EqHil4A2dyBiBW5dlacG6OR"},
		{"@xterm/addon-unicode11", "0.9.0", "lib/addon-unicode11.js", "sha384-s7G1tpQVHxwemnFdH7ZEOPEAMxRSbFGsvrhaHpxYuMssFdike2DQuIBzg43+p5/3"},
	}
}

// URL is the file's address on the CDN.
func (p Pin) URL() string {
	return "https://cdn.jsdelivr.net/npm/" + p.Package + "@" + p.Version + "/" + p.File
}

// readFrom returns the file from a flat folder, unless it is missing there or of another version.
func (p Pin) readFrom(folder fs.FS) ([]byte, bool) {
	if folder == nil {
		return nil, false
	}
	data, err := fs.ReadFile(folder, path.Base(p.File))
	return data, err == nil && Integrity(data) == p.Integrity
}

// Integrity returns the hash of data, in the form of [Pin.Integrity].
func Integrity(data []byte) string {
	sum := sha512.Sum384(data)
	return "sha384-" + base64.StdEncoding.EncodeToString(sum[:])
}
