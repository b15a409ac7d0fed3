package gitcmd

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
)

// prettyFlags say how log and show print a commit.
const prettyFlags = " oneline format= pretty=? date= abbrev-commit decorate=? no-decorate"

// printer prints commits in one format.
type printer struct {
	g *git
	// format is the name of one of git's formats, or else has placeholders and custom is set.
	format string
	custom bool
	// terminated formats end each commit with a newline. Others put one between commits.
	terminated, started bool
	placeholder         *regexp.Regexp
	decorations         map[hash][]string
}

func (g *git) printer() *printer {
	p := &printer{g: g, format: "oneline", placeholder: regexp.MustCompile(`%(x[0-9a-fA-F]{2}|[ac][a-zA-Z]|C(red|green|blue|reset)|[C<>w(]\(?[^)]*\)|.)`)}
	if option := g.Last("oneline", "format", "pretty"); option != "oneline" {
		if p.format, _ = g.Value(option); p.format == "" && option != "format" && !slices.Contains(g.Args, "--pretty=") {
			p.format = "medium"
		}
	}
	switch kind, rest, _ := strings.Cut(p.format, ":"); {
	case kind == "format" || kind == "tformat":
		p.format, p.custom, p.terminated = rest, true, kind == "tformat"
	case p.format == "" || strings.Contains(p.format, "%"):
		p.custom, p.terminated = true, true
	case !slices.Contains([]string{"oneline", "short", "medium", "full", "fuller"}, p.format):
		refuse("the format " + p.format)
	default:
		p.terminated = p.format == "oneline"
	}
	if style, _ := g.Value("decorate"); !slices.Contains([]string{"", "short", "no", "auto"}, style) {
		refuse("--decorate=" + style)
	}
	return p
}

func (p *printer) isOneLine() bool {
	return p.format == "oneline" || p.custom && !regexp.MustCompile("%[nbB]|\n").MatchString(p.format)
}

// subject is the first paragraph of a message, on one line.
func subject(message string) string {
	first, _, _ := strings.Cut(tidy(message), "\n\n")
	return strings.ReplaceAll(strings.TrimSuffix(first, "\n"), "\n", " ")
}

func (p *printer) begin() {
	if p.started && !p.terminated {
		p.g.printf("%s", p.g.orNUL("\n"))
	}
	p.started = true
}

// heading is a commit's hash, with the refs that point to it under --decorate.
func (p *printer) heading(c *object.Commit) string {
	heading := c.Hash.String()
	if p.g.Has("oneline", "abbrev-commit") {
		heading = p.g.short(c.Hash)
	}
	if style, _ := p.g.Value("decorate"); p.g.Last("decorate", "no-decorate") == "decorate" && style != "no" && style != "auto" {
		heading += p.expand(c, "d")
	}
	return heading
}

// line is a commit in the format oneline or a custom one.
func (p *printer) line(c *object.Commit) string {
	if !p.custom {
		return p.heading(c) + " " + subject(c.Message)
	}
	return p.placeholder.ReplaceAllStringFunc(p.format, func(found string) string {
		value := p.expand(c, found[1:])
		p.g.reserveInScope(2 * len(value))
		return value
	})
}

func (p *printer) print(c *object.Commit) {
	g := p.g
	g.reserveInScope(24 * len(c.Message))
	p.begin()
	if p.custom || p.format == "oneline" {
		g.printf("%s", p.line(c))
		if p.terminated && p.format != "" {
			g.printf("%s", g.orNUL("\n"))
		}
		return
	}
	g.printf("commit %s\n", p.heading(c))
	if len(c.ParentHashes) > 1 {
		g.printf("Merge: %s\n", p.expand(c, "p"))
	}
	message, author, committer := c.Message, c.Author.String(), c.Committer.String()
	switch p.format {
	case "short":
		message, _, _ = strings.Cut(message, "\n\n")
		g.printf("Author: %s\n", author)
	case "medium":
		g.printf("Author: %s\nDate:   %s\n", author, p.expand(c, "ad"))
	case "full":
		g.printf("Author: %s\nCommit: %s\n", author, committer)
	default:
		g.printf("Author:     %s\nAuthorDate: %s\nCommit:     %s\nCommitDate: %s\n", author, p.expand(c, "ad"), committer, p.expand(c, "cd"))
	}
	if message = strings.Trim(message, "\n"); message != "" {
		g.printf("\n")
	}
	for line := range strings.Lines(message) {
		var expanded strings.Builder
		for piece := range strings.SplitAfterSeq(strings.TrimRight(line, " \t\r\n"), "\t") {
			if before, hasTab := strings.CutSuffix(piece, "\t"); hasTab && p.format != "short" {
				piece = before + strings.Repeat(" ", 8-len([]rune(before))%8)
			}
			expanded.WriteString(piece)
		}
		g.printf("    %s\n", expanded.String())
	}
}

// printChanges prints a diff below its commit.
func (p *printer) printChanges(changes []change, o output) {
	if len(changes) > 0 && o != (output{}) && p.format != "" && (p.custom || p.format != "oneline") {
		if o.stat && o.patch {
			p.g.printf("---")
		}
		p.g.printf("\n")
	}
	p.g.printChanges(changes, o)
}

func (p *printer) printTag(t *object.Tag) {
	p.begin()
	p.g.printf("tag %s\n", t.Name)
	if p.format != "oneline" {
		p.g.printf("Tagger: %s\n", t.Tagger.String())
	}
	if style, _ := p.g.Value("date"); p.format == "medium" {
		p.g.printf("Date:   %s\n", p.g.formatDate(t.Tagger.When, style))
	}
	p.g.printf("\n%s%s", t.Message, t.PGPSignature)
}

// expand returns the value of a placeholder, which is given without its %.
func (p *printer) expand(c *object.Commit, name string) string {
	g := p.g
	switch name {
	case "%":
		return name
	case "n":
		return "\n"
	case "H":
		return c.Hash.String()
	case "h":
		return g.short(c.Hash)
	case "T":
		return c.TreeHash.String()
	case "t":
		return g.short(c.TreeHash)
	case "P", "p":
		var ids []string
		for _, id := range c.ParentHashes {
			ids = append(ids, g.abbreviate(id, map[string]int{"p": shortLength, "P": 2 * len(id)}[name]))
		}
		return strings.Join(ids, " ")
	case "s":
		return subject(c.Message)
	case "b":
		_, body, _ := strings.Cut(c.Message, "\n\n")
		return strings.TrimLeft(body, "\n")
	case "B":
		return c.Message
	case "D":
		return strings.Join(p.refsAt(c.Hash), ", ")
	case "d":
		return strings.TrimSuffix(" ("+p.expand(c, "D")+")", " ()")
	}
	switch {
	case name[0] == 'C' && len(name) > 1: // a colour, which git too leaves out when it is not on a terminal
		return ""
	case name[0] == 'x' && len(name) == 3:
		return string([]byte{byte(must(strconv.ParseUint(name[1:], 16, 8)))})
	case name[0] == 'a' && len(name) == 2:
		return p.expandPerson(c.Author, name)
	case name[0] == 'c' && len(name) == 2:
		return p.expandPerson(c.Committer, name)
	case strings.ContainsAny(name[:1], "<>w(+-GgNfeSm") || name == " ":
		refuse("the placeholder %" + name)
	}
	return "%" + name
}

func (p *printer) expandPerson(who object.Signature, name string) string {
	style, _ := p.g.Value("date")
	styles := map[byte]string{'d': cmp.Or(style, "default"), 'D': "rfc", 'r': "relative", 't': "unix", 'i': "iso", 'I': "iso-strict", 's': "short"}
	switch field := name[1]; {
	case (field == 'N' || field == 'E') && p.g.lstat(p.g.root+"/.mailmap") != nil:
		refuse(".mailmap")
	case field == 'n' || field == 'N':
		return who.Name
	case field == 'e' || field == 'E':
		return who.Email
	case styles[field] == "":
		refuse("the placeholder %" + name)
	}
	return p.g.formatDate(who.When, styles[name[1]])
}

// refsAt returns the names that decorate a commit.
func (p *printer) refsAt(id hash) []string {
	if g := p.g; p.decorations == nil {
		p.decorations = map[hash][]string{}
		current, head := g.follow("HEAD")
		p.decorations[head] = []string{strings.TrimSuffix("HEAD -> "+shortRef(current), " -> HEAD")}
		for id := range g.shallow {
			p.decorations[id] = slices.Insert(p.decorations[id], 0, "grafted")
		}
		for _, ref := range slices.Backward(g.refs("refs/")) {
			name := shortRef(ref)
			if strings.HasPrefix(ref, tags) {
				name = "tag: " + name
			}
			if id := g.peel(g.ref(ref)); ref != current {
				p.decorations[id] = append(p.decorations[id], name)
			}
		}
	}
	return p.decorations[id]
}

func (g *git) formatDate(when time.Time, style string) string {
	if layout, found := strings.CutPrefix(style, "format:"); found {
		return datetime.Format(when, layout)
	}
	const iso, strict, rfc = "2006-01-02 15:04:05 -0700", "2006-01-02T15:04:05-07:00", "Mon, 2 Jan 2006 15:04:05 -0700"
	layout := map[string]string{
		"default": "Mon Jan 2 15:04:05 2006 -0700", "short": time.DateOnly,
		"iso": iso, "iso8601": iso, "iso-strict": strict, "iso8601-strict": strict, "rfc": rfc, "rfc2822": rfc,
	}[cmp.Or(style, "default")]
	switch {
	case style == "unix":
		return strconv.FormatInt(when.Unix(), 10)
	case style == "raw":
		return fmt.Sprint(when.Unix(), " ", when.Format("-0700"))
	case style == "local":
		return when.In(g.clock().Location()).Format("Mon Jan 2 15:04:05 2006")
	case style == "relative":
		return age(int(time.Now().Unix() - when.Unix()))
	case layout == "":
		refuse("the date format " + style)
	}
	return when.Format(layout)
}

// age describes a number of seconds in words, with git's rounding.
func age(seconds int) string {
	minutes := (seconds + 30) / 60
	hours := (minutes + 30) / 60
	days := (hours + 12) / 24
	switch months := (days*24 + 365) / 730; {
	case seconds < 0:
		return "in the future"
	case seconds < 90:
		return plural(seconds, "second") + " ago"
	case minutes < 90:
		return plural(minutes, "minute") + " ago"
	case hours < 36:
		return plural(hours, "hour") + " ago"
	case days < 14:
		return plural(days, "day") + " ago"
	case days < 70:
		return plural((days+3)/7, "week") + " ago"
	case days < 365:
		return plural((days+15)/30, "month") + " ago"
	case days < 5*365 && months%12 > 0:
		return plural(months/12, "year") + ", " + plural(months%12, "month") + " ago"
	}
	return plural((days+183)/365, "year") + " ago"
}
