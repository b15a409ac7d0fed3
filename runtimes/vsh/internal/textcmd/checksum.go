package textcmd

import (
	"encoding/hex"
	"fmt"
	"hash"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

type checksum struct {
	// tag is the algorithm's name in the output of --tag.
	tag string
	new func() hash.Hash
}

func (c checksum) tool() tool {
	return tool{name: strings.ToLower(c.tag) + "sum", flags: "b|binary t|text c|check tag z|zero ignore-missing quiet status strict w|warn", run: c.run, help: `[OPTION]... [FILE]...
Print or check ` + c.tag + ` checksums.
  -c, --check  check the sums that the files list; with it:
      --ignore-missing  --quiet  --status  --strict  -w, --warn
      --tag    print them in BSD's style
  -b, --binary   -t, --text   -z, --zero
`}
}

func (c checksum) of(in *input) (string, error) {
	h := c.new()
	err := in.eachBlock(func(p []byte) error {
		_, err := h.Write(p)
		return err
	})
	return hex.EncodeToString(h.Sum(nil)), err
}

// escapeName returns a name that fits on a line, and the mark that such a line starts with.
func escapeName(name string) (mark, escaped string) {
	if !strings.ContainsAny(name, "\\\n\r") {
		return "", name
	}
	return `\`, strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`).Replace(name)
}

func (c checksum) run(j *job) error {
	if j.Has("c") {
		return j.eachInput(c.check)
	}
	if option := j.Last("ignore-missing", "quiet", "status", "strict"); option != "" {
		return fmt.Errorf("the --%s option is meaningful only when verifying checksums", option)
	}
	return j.eachInput(func(in *input) error {
		sum, err := c.of(in)
		if err != nil {
			return err
		}
		mark, name := escapeName(in.name)
		end := "\n"
		if j.Has("z") {
			mark, name, end = "", in.name, "\x00"
		}
		switch {
		case j.Has("tag"):
			j.out.text(mark + c.tag + " (" + name + ") = " + sum + end)
		case j.Last("b", "t") == "b":
			j.out.text(mark + sum + " *" + name + end)
		default:
			j.out.text(mark + sum + "  " + name + end)
		}
		return nil
	})
}

// parse reads a line of either style.
func (c checksum) parse(line string) (sum, name string, ok bool) {
	line, escaped := strings.CutPrefix(strings.TrimLeft(line, " \t"), `\`)
	size := 2 * c.new().Size()
	if rest, tagged := strings.CutPrefix(line, c.tag); tagged {
		rest, ok = strings.CutPrefix(strings.TrimPrefix(rest, " "), "(")
		if end := strings.LastIndexByte(rest, ')'); ok && end >= 0 {
			name, sum = rest[:end], strings.TrimLeft(rest[end+1:], " \t=")
		}
	} else if len(line) > size+1 && isBlank(line[size]) {
		if sum, name = line[:size], line[size+1:]; len(name) > 1 && (name[0] == ' ' || name[0] == '*') {
			name = name[1:]
		}
	}
	if escaped {
		name = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r").Replace(name)
	}
	_, err := hex.DecodeString(sum)
	return strings.ToLower(sum), name, err == nil && len(sum) == size
}

func (c checksum) check(list *input) error {
	j := list.job
	var number, listed, malformed, unread, wrong, right int
	silent := j.Has("status")
	err := list.eachLine(func(text []byte, _ bool) error {
		line := strings.TrimSuffix(string(text), "\r")
		if number++; line == "" || line[0] == '#' {
			return nil
		}
		wanted, name, ok := c.parse(line)
		if !ok {
			if malformed++; j.Has("w") {
				j.Warnf("%s: %d: improperly formatted %s checksum line", list.name, number, c.tag)
			}
			return nil
		}
		listed++
		var sum string
		in, err := j.open(name)
		if err == nil {
			sum, err = c.of(in)
			in.close()
		} else if j.Has("ignore-missing") {
			return nil
		}
		verdict := "OK"
		switch {
		case err != nil:
			j.fail("%s", command.Describe(err))
			verdict, unread = "FAILED open or read", unread+1
		case sum != wanted:
			verdict, wrong = "FAILED", wrong+1
		default:
			right++
		}
		if mark, escaped := escapeName(name); strings.Contains(name, "\n") {
			name = mark + escaped
		}
		if !silent && (verdict != "OK" || !j.Has("quiet")) {
			j.out.text(name + ": " + verdict + "\n")
		}
		return nil
	})
	if err != nil {
		return err
	} else if listed == 0 {
		return readError{fmt.Errorf("%s: no properly formatted checksum lines found", list.name)}
	}
	warn := func(n int, one, several, what string) {
		if n > 1 {
			one = several
		}
		if n > 0 && !silent && j.out.flush() == nil {
			j.Warnf("WARNING: %d %s %s", n, one, what)
		}
	}
	warn(malformed, "line is", "lines are", "improperly formatted")
	warn(unread, "listed file", "listed files", "could not be read")
	warn(wrong, "computed checksum", "computed checksums", "did NOT match")
	if right == 0 && j.Has("ignore-missing") && !silent {
		j.Warnf("%s: no file was verified", list.name)
	}
	j.failed = j.failed || wrong > 0 || right == 0 || malformed > 0 && j.Has("strict")
	return nil
}
