package netcmd

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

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
	maps.Copy(header, own)
	return nil
}
