// Package web holds the terminal and console pages, and serves them. They
// carry no data: their scripts ask the API for it, with the user's token.
package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed pages static
var embedded embed.FS

// Both policies allow inline styles, which xterm.js writes, and which a cell's
// HTML needs in the frame that inherits the console's policy.
const (
	basePolicy     = "default-src 'none'; connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
	consolePolicy  = basePolicy + "script-src 'self'; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
	terminalPolicy = basePolicy + "script-src 'self'%s; style-src 'self' 'unsafe-inline'%s; frame-ancestors 'self'"
)

// The system's own table of types is not to be relied on, and browsers refuse
// a module under the wrong one.
var contentTypes = map[string]string{".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}

type file struct {
	data              []byte
	contentType, etag string
	policy            string
}

// Site serves /, /terminal and /assets/NAME.
type Site struct{ files map[string]file }

// Xterm returns the copy of xterm.js that "make" has embedded, which is empty in a plain build.
func Xterm() fs.FS {
	copied, _ := fs.Sub(embedded, "static/xterm") // the name is valid
	return copied
}

// New returns the site. It serves each of [Pins] from xterm if that holds the
// very file, and otherwise leaves it to the CDN. Xterm may be nil.
func New(xterm fs.FS) (*Site, error) {
	s := &Site{files: map[string]file{}}
	entries, err := embedded.ReadDir("static")
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			continue
		}
		data, err := embedded.ReadFile("static/" + entry.Name())
		if err != nil {
			return nil, err
		}
		s.addAsset(entry.Name(), data)
	}

	type link struct{ URL, Integrity string }
	var links struct {
		Scripts, Styles []link
		Panes           []pane
	}
	var remoteScripts, remoteStyles string
	for _, pin := range Pins() {
		list, remote := &links.Scripts, &remoteScripts
		if path.Ext(pin.File) == ".css" {
			list, remote = &links.Styles, &remoteStyles
		}
		address := "assets/" + path.Base(pin.File)
		if data, ok := pin.readFrom(xterm); ok {
			s.addAsset(path.Base(pin.File), data)
		} else {
			address = pin.URL()
			*remote += " " + address
		}
		*list = append(*list, link{address, pin.Integrity})
	}

	if links.Panes, err = s.readPanes(); err != nil {
		return nil, err
	}
	pages, err := template.ParseFS(embedded, "pages/*.html")
	if err != nil {
		return nil, err
	}
	for _, page := range []struct{ path, name, policy string }{
		{"/", "console.html", consolePolicy},
		{"/terminal", "terminal.html", fmt.Sprintf(terminalPolicy, remoteScripts, remoteStyles)},
	} {
		var html bytes.Buffer
		if err := pages.ExecuteTemplate(&html, page.name, links); err != nil {
			return nil, err
		}
		s.add(page.path, file{data: html.Bytes(), contentType: "text/html; charset=utf-8", policy: page.policy})
	}
	return s, nil
}

// pane is one view of the console: pages/panes/NAME.html, and static/NAME.css if it has styles of its own.
type pane struct {
	Name      string
	Markup    template.HTML
	HasStyles bool
}

func (s *Site) readPanes() ([]pane, error) {
	entries, err := embedded.ReadDir("pages/panes")
	if err != nil {
		return nil, err
	}
	var panes []pane
	for _, entry := range entries {
		markup, err := embedded.ReadFile("pages/panes/" + entry.Name())
		if err != nil {
			return nil, err
		}
		name := strings.TrimSuffix(entry.Name(), ".html")
		_, hasStyles := s.files["/assets/"+name+".css"]
		panes = append(panes, pane{name, template.HTML(markup), hasStyles}) //nolint:gosec // the file is part of the program
	}
	return panes, nil
}

func (s *Site) addAsset(name string, data []byte) {
	s.add("/assets/"+name, file{data: data, contentType: contentTypes[path.Ext(name)]})
}

func (s *Site) add(path string, f file) {
	f.etag = fmt.Sprintf(`"%.12x"`, sha256.Sum256(f.data))
	s.files[path] = f
}

func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/terminal/" {
		// The page's links are relative, and so is this one, as a proxy may add a prefix.
		w.Header().Set("Location", strings.TrimSuffix("../terminal?"+r.URL.RawQuery, "?"))
		w.WriteHeader(http.StatusFound)
		return
	}
	f, ok := s.files[r.URL.Path]
	if !ok {
		http.NotFound(w, r)
		return
	}
	if f.policy != "" {
		w.Header().Set("Content-Security-Policy", f.policy)
	}
	w.Header().Set("Content-Type", f.contentType)
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", f.etag)
	w.Header().Set("Referrer-Policy", "no-referrer")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(f.data))
}
