package netcmd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// content is what the options make of a request, but for -X.
type content struct {
	method, kind string
	body         []byte
	query        []string
}

func (c *curl) read(name string) (string, error) {
	data, err := c.ReadFile(name)
	if err != nil {
		return "", failf(cannotRead, "Failed to open/read local data from %s", command.Describe(err))
	}
	return string(data), nil
}

// datum returns the value of one of the options that send data.
func (c *curl) datum(flag command.Flag) (text string, err error) {
	text = flag.Value
	if flag.Name == "data-urlencode" || flag.Name == "url-query" {
		name, value, named := strings.Cut(text, "=")
		if !named {
			if name, value, named = strings.Cut(text, "@"); named {
				value, err = c.read(value)
			} else {
				name, value = "", text
			}
		}
		return strings.TrimPrefix(name+"="+url.QueryEscape(value), "="), err
	}
	if name, fromFile := strings.CutPrefix(text, "@"); fromFile && flag.Name != "data-raw" {
		if text, err = c.read(name); flag.Name == "d" {
			text = strings.NewReplacer("\r", "", "\n", "").Replace(text)
		}
	}
	return text, err
}

func (c *curl) content() (content, error) {
	made := content{method: http.MethodGet}
	sends := []string{"d", "data-raw", "data-binary", "data-urlencode", "json"}
	for _, flag := range c.List {
		if flag.Name != "url-query" && !slices.Contains(sends, flag.Name) {
			continue
		}
		text, err := c.datum(flag)
		if err = cmp.Or(err, c.Reserve(int64(len(text)))); err != nil {
			return made, err
		}
		if flag.Name == "url-query" || c.Has("G") {
			made.query = append(made.query, text)
			continue
		}
		if len(made.body) > 0 && flag.Name != "json" {
			made.body = append(made.body, '&')
		}
		made.method, made.kind, made.body = http.MethodPost, "application/x-www-form-urlencoded", append(made.body, text...)
	}
	methods := 0
	for _, asked := range []bool{made.method == http.MethodPost, c.Has("F", "form-string"), c.Has("T"), c.Has("I")} {
		if asked {
			methods++
		}
	}
	switch upload, _ := c.Value("T"); {
	case methods > 1:
		return made, errors.New("you can only select one HTTP request method: -d, -F, -T and -I each ask for their own")
	case c.Has("I"):
		made.method = http.MethodHead
	case c.Has("T"):
		text, err := c.read(upload)
		made.method, made.body = http.MethodPut, []byte(text)
		return made, err
	case c.Has("F", "form-string"):
		return made, c.form(&made)
	}
	return made, nil
}

func (c *curl) form(made *content) error {
	var body bytes.Buffer
	form, quote := multipart.NewWriter(&body), strings.NewReplacer(`"`, "%22", "\r", "%0D", "\n", "%0A").Replace
	for _, flag := range c.List {
		if flag.Name != "F" && flag.Name != "form-string" {
			continue
		}
		name, value, named := strings.Cut(flag.Value, "=")
		if !named {
			return fmt.Errorf("option -F: %q needs the form NAME=VALUE", flag.Value)
		}
		var filename, kind string
		if flag.Name == "F" {
			parts := strings.Split(value, ";")
			if value = strings.Trim(parts[0], `"`); value != "" && (value[0] == '@' || value[0] == '<') {
				source := strings.Trim(value[1:], `"`)
				if value[0] == '@' {
					filename, kind = path.Base(source), kindOf(source)
				}
				var err error
				if value, err = c.read(source); err != nil {
					return err
				}
			}
			for _, part := range parts[1:] {
				switch key, setting, _ := strings.Cut(strings.TrimSpace(part), "="); key {
				case "type":
					kind = setting
				case "filename":
					filename = strings.Trim(setting, `"`)
				}
			}
		}
		header := textproto.MIMEHeader{"Content-Disposition": {`form-data; name="` + quote(name) + `"`}}
		if filename != "" {
			header["Content-Disposition"][0] += `; filename="` + quote(filename) + `"`
		}
		if kind != "" {
			header.Set("Content-Type", quote(kind))
		}
		if err := c.Reserve(int64(len(value))); err != nil {
			return err
		}
		_, _ = form.CreatePart(header) // a buffer does not fail
		body.WriteString(value)
	}
	_ = form.Close()
	made.method, made.kind, made.body = http.MethodPost, form.FormDataContentType(), body.Bytes()
	return nil
}

// kindOf knows the types that curl does. Package mime would read the host's tables.
func kindOf(name string) string {
	return cmp.Or(map[string]string{
		".gif": "image/gif", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".png": "image/png", ".svg": "image/svg+xml",
		".txt": "text/plain", ".htm": "text/html", ".html": "text/html", ".pdf": "application/pdf", ".xml": "application/xml",
	}[strings.ToLower(path.Ext(name))], "application/octet-stream")
}

// prepare parses the URL, and picks the file that the first of outputs names.
func (t *transfer) prepare(outputs []command.Flag) error {
	address := t.address
	if scheme, _, found := strings.Cut(address, "://"); !found || strings.ContainsAny(scheme, "/?") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || strings.Contains(address, " ") || u.Hostname() == "" && defaultPort(u) != "" {
		return failf(badURL, "URL using bad/illegal format or missing URL")
	}
	t.url = normalise(u)
	if upload, _ := t.Value("T"); upload != "" && upload != "-" && strings.HasSuffix(t.url.Path, "/") {
		t.url.Path, t.url.RawPath = t.url.Path+path.Base(upload), t.url.RawPath+url.PathEscape(path.Base(upload))
		t.url = normalise(t.url)
	}
	if t.content.query != nil {
		t.url.RawQuery = strings.TrimPrefix(t.url.RawQuery+"&"+strings.Join(t.content.query, "&"), "&")
	}
	if strings.ContainsFunc(t.url.RawQuery, func(r rune) bool { return r <= ' ' }) {
		return failf(badURL, "URL using bad/illegal format or missing URL")
	}
	if len(outputs) == 0 {
		return nil
	}
	if t.out.name = outputs[0].Value; outputs[0].Name == "O" {
		if _, t.out.name = path.Split(t.url.EscapedPath()); t.out.name == "" {
			return failf(cannotWrite, "Remote file name has no length")
		}
	}
	if dir, given := t.Value("output-dir"); given && t.out.name != "-" {
		t.out.name = dir + "/" + t.out.name
	}
	return nil
}

// allowsScheme reads a --proto such as "=https" or "-all,+https".
func (c *curl) allowsScheme(scheme string) bool {
	allowed := true
	for item := range strings.SplitSeq(strings.Join(c.Values("proto"), ","), ",") {
		if name := strings.TrimLeft(item, "=+-"); name == scheme || name == "all" {
			allowed = item[0] != '-'
		} else if strings.HasPrefix(item, "=") {
			allowed = false
		}
	}
	return allowed
}

// request makes the next request. Credentials go only to the origin that the user named.
func (t *transfer) request(ctx context.Context, body content, atOrigin bool, user *url.Userinfo) (*http.Request, error) {
	if defaultPort(t.url) == "" || !t.allowsScheme(t.url.Scheme) {
		return nil, failf(badProtocol, "Protocol %q not supported or disabled", t.url.Scheme)
	}
	method, _ := t.Value("X")
	r, err := http.NewRequestWithContext(ctx, cmp.Or(method, body.method), "", bytes.NewReader(body.body))
	if err != nil {
		return nil, err
	}
	target := *t.url
	target.User = nil
	r.URL, r.Host = &target, target.Host
	// Servers tell by this name that they should send plain text.
	r.Header = http.Header{"User-Agent": {"curl/7.88.1"}, "Accept": {"*/*"}}
	for _, flag := range t.List {
		switch flag.Name {
		case "A":
			r.Header.Set("User-Agent", flag.Value)
		case "e":
			r.Header.Set("Referer", strings.TrimSuffix(flag.Value, ";auto"))
		case "r":
			r.Header.Set("Range", "bytes="+flag.Value)
		case "compressed":
			r.Header.Set("Accept-Encoding", "deflate, gzip")
		case "json":
			body.kind = "application/json"
			r.Header.Set("Accept", body.kind)
		case "u":
			name, password, _ := strings.Cut(flag.Value, ":")
			user = url.UserPassword(name, password)
		case "oauth2-bearer":
			r.Header.Set("Authorization", "Bearer "+flag.Value)
		}
	}
	if body.kind != "" {
		r.Header.Set("Content-Type", body.kind)
	}
	if password, _ := user.Password(); user != nil {
		r.SetBasicAuth(user.Username(), password)
	}
	if cookies := slices.DeleteFunc(t.Values("b"), func(value string) bool { return !strings.Contains(value, "=") }); len(cookies) > 0 {
		r.Header.Set("Cookie", strings.Join(cookies, ";"))
	}
	if err := t.addHeaders(r.Header); err != nil {
		return nil, err
	}
	if host := r.Header.Get("Host"); host != "" && atOrigin {
		r.Host = host
	}
	if r.Header.Del("Host"); !atOrigin {
		r.Header.Del("Authorization")
		r.Header.Del("Cookie")
	}
	if t.jar != nil {
		for _, cookie := range t.jar.store.Cookies(t.url) {
			r.AddCookie(cookie)
		}
	}
	return r, nil
}

// addHeaders applies -H, in which "Name:" removes a header and "Name;" sends it empty.
func (c *curl) addHeaders(header http.Header) error {
	var lines []string
	for i, flag := range c.List {
		if flag.Name != "H" {
			continue
		}
		if name, fromFile := strings.CutPrefix(flag.Value, "@"); fromFile {
			text, err := c.read(name)
			if err != nil {
				return err
			}
			c.List[i].Value = "\n" + text // stdin can be read only once
		}
		if value := c.List[i].Value; strings.HasPrefix(value, "\n") {
			lines = append(lines, strings.Split(value, "\n")...)
		} else {
			lines = append(lines, value)
		}
	}
	own := http.Header{}
	for _, line := range lines {
		name, value, found := strings.Cut(strings.TrimSpace(line), ":")
		if !found {
			if name, found = strings.CutSuffix(name, ";"); !found {
				continue
			}
		}
		if value = strings.TrimSpace(value); !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("option -H: %q is not a valid header", line)
		}
		if header.Del(name); value != "" || !strings.Contains(line, ":") || strings.EqualFold(name, "User-Agent") {
			own.Add(name, value)
		}
	}
	for name, values := range own {
		header[name] = values
	}
	return nil
}
