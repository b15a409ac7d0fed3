// Package netcmd holds the virtual shell's curl, wget and html-to-markdown.
package netcmd

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// Options says what curl, wget and git may reach. The zero value is no network at all.
type Options struct {
	// Allow lists what may be asked for. It is checked again at each redirect.
	Allow []Rule
	// DangerouslyAllowAll lets any method reach any URL that Transport can, the
	// host's own services and private addresses included.
	DangerouslyAllowAll bool
	// MaxResponseBytes bounds a body, after decompression. Zero means 64 MiB, and a negative value no limit.
	MaxResponseBytes int64
	// Transport carries the requests that are allowed. Without one they go
	// straight from this process, whatever proxy its environment names.
	Transport http.RoundTripper
}

const defaultResponseBytes = 64 << 20

// Rule allows the URLs at and below a prefix.
type Rule struct {
	// Prefix is like "https://example.com/api". The scheme, host, port and whole path segments must match.
	Prefix string
	// Methods are GET and HEAD, unless they are given.
	Methods []string
}

// Commands returns the commands of this package.
func Commands(options Options) []command.Command {
	return []command.Command{
		{Name: "curl", Help: curlHelp, Run: options.curl, FailureCode: badUsage},
		{Name: "wget", Help: wgetHelp, Run: options.wget, FailureCode: wgetUsage},
		{Name: "html-to-markdown", Help: markdownHelp, Run: htmlToMarkdown},
	}
}

// Validate reports a rule that can match nothing.
func (o Options) Validate() error {
	for _, rule := range o.Allow {
		if _, err := rule.parse(); err != nil {
			return err
		}
	}
	return nil
}

func (r Rule) parse() (*url.URL, error) {
	u, err := url.Parse(r.Prefix)
	if err != nil || defaultPort(u) == "" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(r.Prefix, "?#*") {
		return nil, fmt.Errorf("the allowed prefix %q must be like https://example.com/path, with no user, query or wildcard", r.Prefix)
	}
	return normalise(u), nil
}

func defaultPort(u *url.URL) string { return map[string]string{"http": "80", "https": "443"}[u.Scheme] }

// normalise resolves "." and "..", encoded or not. The result is both what is checked and what is sent.
func normalise(u *url.URL) *url.URL {
	var kept []string
	parts := strings.Split(strings.TrimPrefix(u.EscapedPath(), "/"), "/")
	for i, part := range parts {
		plain, _ := url.PathUnescape(part) // EscapedPath is well formed
		if plain == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if plain != "." && plain != ".." {
			kept = append(kept, part)
		} else if i == len(parts)-1 {
			kept = append(kept, "")
		}
	}
	clean := *u
	clean.RawPath, clean.Fragment, clean.RawFragment = "/"+strings.Join(kept, "/"), "", ""
	clean.Path, _ = url.PathUnescape(clean.RawPath)
	return &clean
}

func segments(u *url.URL) []string {
	parts := strings.Split(strings.TrimSuffix(u.EscapedPath(), "/"), "/")[1:]
	for i, part := range parts {
		parts[i], _ = url.PathUnescape(part)
	}
	return parts
}

// ambiguous reports whether some server might read a decoded segment as a way out of its folder.
func ambiguous(segment string) bool {
	const mostEncodings = 4
	for range mostEncodings {
		name, _, _ := strings.Cut(segment, ";")
		if !utf8.ValidString(segment) || strings.ContainsAny(segment, "/\\") || strings.ContainsFunc(segment, unicode.IsControl) || strings.TrimRight(name, " ") == ".." {
			return true
		}
		decoded, err := url.PathUnescape(segment)
		if err != nil { // a lenient server would decode the rest
			return strings.Contains(segment, "..") || strings.Contains(segment, "%2") || strings.Contains(segment, "%5")
		} else if decoded == segment {
			return false
		}
		segment = decoded
	}
	return true
}

func covers(prefix, u *url.URL) bool {
	// Outside ASCII, folding case and IDNA disagree about which names are the same.
	ascii := !strings.ContainsFunc(u.Host, func(r rune) bool { return r > unicode.MaxASCII })
	if u.Scheme != prefix.Scheme || !ascii || !strings.EqualFold(u.Hostname(), prefix.Hostname()) || cmp.Or(u.Port(), defaultPort(u)) != cmp.Or(prefix.Port(), defaultPort(u)) {
		return false
	}
	wanted, given := segments(prefix), segments(u)
	return len(wanted) == 0 || len(given) >= len(wanted) && slices.Equal(given[:len(wanted)], wanted) && !slices.ContainsFunc(given[len(wanted):], ambiguous)
}

var errNetworkOff = errors.New("the network is off in this shell; the network option Allow turns it on for chosen URLs")

// permit checks a request whose URL is normalised.
func (o Options) permit(r *http.Request) error {
	switch {
	case o.DangerouslyAllowAll:
		return nil
	case len(o.Allow) == 0:
		return errNetworkOff
	case !strings.EqualFold(r.Host, r.URL.Host):
		return errors.New("a Host header of its own could reach a site that the network option Allow does not list")
	}
	var allowed []string
	for _, rule := range o.Allow {
		prefix, err := rule.parse()
		switch {
		case err != nil:
			return err
		case !covers(prefix, r.URL):
		case len(rule.Methods) == 0:
			allowed = append(allowed, http.MethodGet, http.MethodHead)
		default:
			allowed = append(allowed, rule.Methods...)
		}
	}
	// Many servers let these headers stand for the method.
	for _, method := range slices.Concat([]string{r.Method}, r.Header.Values("X-HTTP-Method-Override"), r.Header.Values("X-HTTP-Method"), r.Header.Values("X-Method-Override")) {
		if !slices.ContainsFunc(allowed, func(m string) bool { return strings.EqualFold(m, method) }) {
			return fmt.Errorf("%s %s is not allowed; add it to the network option Allow", method, r.URL.Redacted())
		}
	}
	return nil
}
