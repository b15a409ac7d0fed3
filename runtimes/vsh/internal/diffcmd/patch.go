package diffcmd

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

const patchHelp = `Usage: patch [OPTION]... [FILE [PATCH]]
Apply a unified diff, from stdin or a file. Hunks that do not fit are saved in FILE.rej.
  -p, --strip=N      drop N folders from each name   -d, --directory=DIR
  -i, --input=PATCH  -o, --output=FILE               -r, --reject-file=FILE (- for none)
  -R, --reverse      -N, --forward                   --dry-run
  -F, --fuzz=N       ignore up to N lines of context at each end, in place of 2
  -l, --ignore-whitespace   -E, --remove-empty-files   -s, --silent
  -f, --force        never take a patch for reversed -t, --batch  reverse one that seems so
  -b, --backup       -z, --suffix=S                  --no-backup-if-mismatch
`

const patchFlags = "p|strip= d|directory= i|input= o|output= r|reject-file= R|reverse N|forward dry-run F|fuzz= l|ignore-whitespace E|remove-empty-files " +
	"s|silent|quiet f|force t|batch b|backup z|suffix= no-backup-if-mismatch backup-if-mismatch u|unified binary"

type patcher struct {
	*command.Call
	flags       command.Flags
	out         printer
	strip, fuzz int
	dry, failed bool
	// written holds the files that this run has made, which a later part of the patch must not start anew.
	written map[string]bool
}

func runPatch(c *command.Call) error {
	flags, err := command.ParseFlags(patchFlags, c.Args[1:])
	if err != nil {
		return err
	} else if len(flags.Operands) > 2 {
		return fmt.Errorf("%s: extra operand", flags.Operands[2])
	}
	p := &patcher{Call: c, flags: flags, out: printer{bufio.NewWriter(c.Stdout)}, dry: flags.Has("dry-run"), written: map[string]bool{}}
	if name, _ := flags.Value("o"); name == "-" {
		p.out.Reset(c.Stderr)
	}
	var failure error
	p.strip, err = numberOr(flags, "p", -1, "strip count")
	if p.fuzz, failure = numberOr(flags, "F", 2, "fuzz factor"); err != nil || failure != nil {
		return cmp.Or(err, failure)
	}
	if dir, given := flags.Value("d"); given {
		if _, err := c.FS.Stat(c.Path(dir) + "/"); err != nil {
			return fmt.Errorf("**** Can't change to directory %s : %s", dir, command.Reason(err))
		}
		c.Dir = c.Path(dir)
	}
	if err := cmp.Or(p.run(), p.out.Flush()); err != nil || !p.failed {
		return err
	}
	return command.Exit(1)
}

func (p *patcher) run() error {
	source, _ := p.flags.Value("i")
	if len(p.flags.Operands) == 2 {
		source = p.flags.Operands[1]
	}
	f, err := p.Open(cmp.Or(source, "-"))
	if err != nil {
		return fmt.Errorf("**** Can't open patch file %s : %s", source, command.Reason(err))
	}
	defer f.Close()
	_, lines, _, err := readLines(p.Call, f)
	if err := cmp.Or(err, p.Reserve(128*int64(len(lines)))); err != nil { // for the hunks
		return err
	}
	reader := patchReader{lines: lines}
	for count := 0; p.Err() == nil; count++ {
		fp, err := reader.next()
		if fp == nil && err == nil && count == 0 && len(lines) > 0 {
			return errors.New("**** Only garbage was found in the patch input, or it is no unified diff")
		} else if fp == nil {
			return err
		}
		if p.flags.Has("R") {
			fp.reverse()
		}
		if err := p.patchFile(fp); err != nil {
			return err
		}
	}
	return p.Err()
}

func (p *patcher) say(format string, args ...any) {
	if !p.flags.Has("s") {
		p.out.printf(format, args...)
	}
}

// stripped applies -p to a name. It is "" for none, for one that no file can have, and for one that leads out of the working directory.
func (p *patcher) stripped(name string) string {
	const maxPath = 4096
	if len(name) >= maxPath {
		return ""
	}
	parts := strings.Split(name, "/")
	parts = append(parts[:1], slices.DeleteFunc(parts[1:], func(part string) bool { return part == "" })...)
	switch {
	case name == "/dev/null" || p.strip >= len(parts):
		return ""
	case p.strip < 0:
		parts = parts[len(parts)-1:]
	default:
		parts = parts[p.strip:]
	}
	if name = strings.Join(parts, "/"); path.IsAbs(name) || slices.Contains(parts, "..") {
		p.out.printf("Ignoring potentially dangerous file name %s\n", name)
		return ""
	}
	return name
}

func (p *patcher) exists(name string) bool {
	_, err := p.FS.Lstat(p.Path(name))
	return name != "" && err == nil
}

// choose returns the file to read and the file to write, or "" if there is none.
func (p *patcher) choose(fp *filePatch) (from, to string) {
	for side, name := range fp.names {
		fp.names[side] = p.stripped(name)
	}
	old, now := fp.names[0], fp.names[1]
	switch {
	case len(p.flags.Operands) > 0:
		return p.flags.Operands[0], p.flags.Operands[0]
	case fp.moved != "" && p.exists(old) && now != "":
		return old, now
	}
	names := slices.DeleteFunc([]string{old, now}, func(name string) bool { return !p.exists(name) })
	if len(names) == 0 && (fp.absent != [2]bool{} || len(fp.hunks) > 0 && fp.hunks[0].start[0] == 0 && fp.hunks[0].side(0) == nil) {
		names = slices.DeleteFunc([]string{now, old}, func(name string) bool { return name == "" })
	}
	if len(names) == 0 {
		return "", ""
	}
	best := slices.MinFunc(names, func(a, b string) int { return cmp.Or(strings.Count(a, "/")-strings.Count(b, "/"), len(a)-len(b)) })
	return best, best
}

func (p *patcher) reportMissing(fp *filePatch) {
	p.say("can't find file to patch at input line %d\n", fp.line)
	if p.strip < 0 {
		p.say("Perhaps you should have used the -p or --strip option?\n")
	} else {
		p.say("Perhaps you used the wrong -p or --strip option?\n")
	}
	if rule := strings.Repeat("-", 26); len(fp.preamble) > 0 {
		p.out.printf("The text leading up to this was:\n%s\n|%s%s\n", rule, bytes.Join(fp.preamble, []byte("|")), rule)
	}
	if p.flags.Has("f", "t") {
		p.out.text("No file to patch.  Skipping patch.\n")
	} else {
		p.out.text("File to patch: \nSkip this patch? [y] \n")
		p.say("Skipping patch.\n")
	}
	p.summarise(fp, len(fp.hunks), "ignored", "")
}

func (p *patcher) summarise(fp *filePatch, count int, verdict, rejects string) {
	if p.failed = true; count == 0 {
		return
	}
	p.out.printf("%d out of %d hunk%s %s", count, len(fp.hunks), plural(len(fp.hunks)), verdict)
	if rejects != "" {
		p.out.text(" -- saving rejects to file " + rejects)
	}
	p.out.text("\n")
}

// seemsReversed ends a message about a patch that looks applied already. There
// is no terminal to ask, so it is skipped unless an option says otherwise.
func (p *patcher) seemsReversed(fp *filePatch) (skip bool) {
	verb := map[bool][2]string{false: {"Assume", "Assuming"}, true: {"Ignore", "Ignoring"}}[p.flags.Has("R")]
	switch {
	case p.flags.Has("N"):
		p.out.text("  Skipping patch.\n")
	case p.flags.Has("f"):
		p.out.text("  Applying it anyway.\n")
		return false
	case p.flags.Has("t"):
		p.out.printf("  %s -R.\n", verb[1])
		fp.reverse()
		return false
	default:
		p.out.printf("  %s -R? [n] \nApply anyway? [n] \n", verb[0])
		p.say("Skipping patch.\n")
	}
	return true
}

// contradicted reports whether to skip a patch that makes a file which exists, or deletes one which does not.
func (p *patcher) contradicted(fp *filePatch, name string, exists, empty bool) bool {
	when := map[bool]string{true: ", when reversed,"}[p.flags.Has("R")]
	switch {
	case fp.absent[0] && !empty:
		p.out.printf("The next patch%s would create the file %s,\nwhich already exists!", when, name)
	case fp.absent[1] && !exists:
		p.out.printf("The next patch%s would delete the file %s,\nwhich does not exist!", when, name)
	default:
		return false
	}
	return p.seemsReversed(fp)
}

func (p *patcher) patchFile(fp *filePatch) error {
	from, to := p.choose(fp)
	if from == "" {
		p.reportMissing(fp)
		return nil
	}
	const typeBits, regular = 0o170000, 0o100000
	info, err := p.FS.Lstat(p.Path(from))
	if fp.binary || err == nil && !info.Mode().IsRegular() || cmp.Or(fp.modes[1], regular)&typeBits != regular {
		p.out.printf("File %s is not a regular text file -- refusing to patch\n", from)
		p.summarise(fp, len(fp.hunks), "ignored", "")
		return nil
	}
	e := &editor{call: p.Call, looseSpace: p.flags.Has("l")}
	var original []byte
	mode, exists := 0o666&^p.Umask, err == nil
	if exists {
		f, err := p.Open(p.Path(from))
		if err != nil {
			return err
		}
		var release func()
		original, e.lines, release, err = readLines(p.Call, f)
		if _ = f.Close(); err != nil {
			return err
		}
		defer release()
		mode = info.Mode().Perm()
	}
	if p.contradicted(fp, from, exists, len(original) == 0) {
		p.summarise(fp, len(fp.hunks), "ignored", "")
		return nil
	}
	output, elsewhere := p.flags.Value("o")
	note := ""
	if elsewhere {
		to, note = output, " (read from "+from+")"
	} else if from != to {
		note = " (" + fp.moved + " from " + from + ")"
	}
	shown := to
	if strings.Contains(to, " ") {
		shown = "'" + to + "'"
	}
	p.say("%s file %s%s\n", map[bool]string{true: "checking", false: "patching"}[p.dry], shown, note)
	o := p.applyHunks(fp, e)
	if err := cmp.Or(p.Err(), p.Budget.Fits(int64(cap(e.result)))); err != nil {
		return err
	}
	if !o.skipped && fp.absent[1] && len(e.result) > 0 && !elsewhere {
		p.out.printf("Not deleting file %s as content differs from patch\n", to)
		p.failed, o.inexact = true, true
	}
	if err := p.saveRejects(fp, o, to); err != nil || o.skipped || p.dry {
		return err
	}
	if elsewhere {
		return p.save(to, e.result, mode, true)
	}
	suffix, _ := p.flags.Value("z")
	untouched := o.rejected > 0 && o.rejected == len(fp.hunks) && from == to
	if !p.written[to] && (p.flags.Has("b") || o.inexact && !p.flags.Has("no-backup-if-mismatch")) {
		backup := to + cmp.Or(suffix, ".orig")
		if err = p.save(backup, original, mode, false); err == nil && exists && !untouched {
			err = p.FS.Chtimes(p.Path(backup), info.ModTime(), info.ModTime())
		}
		if err != nil {
			return err
		}
	}
	if untouched {
		return nil
	}
	if len(e.result) == 0 && (fp.absent[1] || p.flags.Has("E")) {
		return p.remove(from)
	}
	if err := p.save(to, e.result, cmp.Or(fp.modes[1].Perm(), mode), false); err != nil || fp.moved != "renamed" || from == to {
		return err
	}
	return p.remove(from)
}
