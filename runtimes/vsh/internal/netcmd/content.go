package netcmd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"path"
	"slices"
	"strings"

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
