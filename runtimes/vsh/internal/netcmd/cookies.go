package netcmd

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxCookies bounds those that one run takes in. Each is at most maxCookieBytes long, as in browsers.
const maxCookies, maxCookieBytes = 3000, 4096

// jar holds cookies. It lists them too, which its store cannot, to save them in Netscape's format.
type jar struct {
	store http.CookieJar
	list  []*http.Cookie
	taken int
}

func (j *jar) set(from *url.URL, cookies []*http.Cookie) {
	for _, c := range cookies {
		domain := strings.ToLower(strings.TrimPrefix(c.Domain, "."))
		if j.taken++; j.taken > maxCookies || len(c.Raw) > maxCookieBytes || domain != "" && !strings.HasSuffix("."+from.Hostname(), "."+domain) {
			continue
		}
		j.store.SetCookies(from, []*http.Cookie{c})
		// In the list, a leading dot says that subdomains get it too.
		if c.Domain = "." + domain; domain == "" {
			c.Domain = from.Hostname()
		}
		if c.Path = cmp.Or(c.Path, path.Dir(from.Path)); c.MaxAge != 0 {
			c.Expires = time.Now().Add(time.Duration(min(c.MaxAge, 1<<30)) * time.Second)
		}
		j.list = slices.DeleteFunc(j.list, func(old *http.Cookie) bool { return old.Name == c.Name && old.Domain == c.Domain && old.Path == c.Path })
		if c.Expires.IsZero() || c.Expires.After(time.Now()) {
			j.list = append(j.list, c)
		}
	}
}

const httpOnlyMark = "#HttpOnly_"

func (c *curl) loadCookies() {
	for _, name := range c.Values("b") {
		if strings.Contains(name, "=") {
			continue
		}
		text, _ := c.read(name) // a jar need not exist yet
		for line := range strings.Lines(text) {
			line, httpOnly := strings.CutPrefix(strings.TrimRight(line, "\r\n"), httpOnlyMark)
			fields := strings.SplitN(line, "\t", 7)
			if len(fields) < 7 || line[0] == '#' {
				continue
			}
			cookie := &http.Cookie{Path: fields[2], Secure: fields[3] == "TRUE", Name: fields[5], Value: fields[6], HttpOnly: httpOnly, Raw: line}
			if seconds, _ := strconv.ParseInt(fields[4], 10, 64); seconds > 0 {
				cookie.Expires = time.Unix(seconds, 0)
			}
			if fields[1] == "TRUE" {
				cookie.Domain = fields[0]
			}
			c.jar.set(&url.URL{Scheme: "https", Host: strings.TrimPrefix(fields[0], "."), Path: "/"}, []*http.Cookie{cookie})
		}
	}
}

func (c *curl) saveCookies() error {
	name, given := c.Value("c")
	if !given {
		return nil
	}
	text := []byte("# Netscape HTTP Cookie File\n\n")
	word := map[bool]string{true: "TRUE", false: "FALSE"}
	for _, cookie := range c.jar.list {
		if cookie.HttpOnly {
			text = append(text, httpOnlyMark...)
		}
		text = fmt.Appendf(text, "%s\t%s\t%s\t%s\t%d\t%s\t%s\n",
			cookie.Domain, word[strings.HasPrefix(cookie.Domain, ".")], cookie.Path, word[cookie.Secure], max(cookie.Expires.Unix(), 0), cookie.Name, cookie.Value)
	}
	out := &sink{curl: c, name: name}
	_, err := out.Write(text)
	return cmp.Or(err, out.close())
}
