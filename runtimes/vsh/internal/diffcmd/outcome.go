package diffcmd

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// outcome is how the hunks of one file fared.
type outcome struct {
	rejects          bytes.Buffer
	rejected         int
	skipped, inexact bool
}

func (p *patcher) applyHunks(fp *filePatch, e *editor) *outcome {
	o := &outcome{}
	rejects := printer{bufio.NewWriter(&o.rejects)}
	for i := range fp.hunks {
		before, after := fp.hunks[i].context()
		at, found, fuzz := 0, false, -1
		for !found && !o.skipped && fuzz < min(p.fuzz, max(before, after)) && p.Err() == nil {
			fuzz++
			if at, found = e.locate(fp.hunks[i], fuzz); found || i > 0 || p.flags.Has("f") {
				continue
			}
			if at, found = e.locate(fp.hunks[i].reversed(), fuzz); found {
				p.out.text(map[bool]string{false: "Reversed (or previously applied)", true: "Unreversed"}[p.flags.Has("R")] + " patch detected!")
				o.skipped, o.inexact = p.seemsReversed(fp), true
			}
		}
		h := fp.hunks[i]
		if !found || o.skipped {
			if o.rejected, o.inexact = o.rejected+1, true; !o.skipped {
				p.say("Hunk #%d FAILED at %d.\n", i+1, h.start[0]+1+e.growth)
			}
			h.write(rejects, e.growth)
			continue
		}
		if offset := at - h.start[0]; offset != 0 || fuzz > 0 {
			if p.say("Hunk #%d succeeded at %d", i+1, at+1+e.growth); fuzz > 0 {
				p.say(" with fuzz %d", fuzz)
			}
			if offset != 0 {
				p.say(" (offset %d line%s)", offset, plural(offset))
			}
			p.say(".\n")
			o.inexact = true
		}
		e.apply(h, at)
	}
	e.copyUpTo(len(e.lines))
	_ = rejects.Flush() // a buffer does not fail
	return o
}

func (p *patcher) saveRejects(fp *filePatch, o *outcome, patched string) error {
	if o.rejected == 0 {
		return nil
	}
	name, _ := p.flags.Value("r")
	if name = cmp.Or(name, patched+".rej"); p.dry || name == "-" {
		name = ""
	}
	if p.summarise(fp, o.rejected, map[bool]string{true: "ignored", false: "FAILED"}[o.skipped], name); name == "" {
		return nil
	}
	text := fmt.Appendf(nil, "--- %s%s\n+++ %s%s\n%s", cmp.Or(fp.names[0], "/dev/null"), fp.stamps[0], cmp.Or(fp.names[1], "/dev/null"), fp.stamps[1], &o.rejects)
	return p.save(name, text, 0o666&^p.Umask, true)
}

// save replaces a file in one step, so that a failure loses nothing. With
// gather, it adds to what this run has already put there.
func (p *patcher) save(name string, text []byte, mode fs.FileMode, gather bool) error {
	if name == "-" && gather {
		_, err := p.Stdout.Write(text)
		return err
	}
	full, flag := p.Path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC
	temporary := full
	if !gather {
		temporary, flag = path.Dir(full)+"/.patch"+rand.Text(), flag|os.O_EXCL
		if err := p.FS.MkdirAll(path.Dir(full), 0o777&^p.Umask); err != nil {
			return err
		}
	} else if p.written[name] {
		flag = os.O_WRONLY | os.O_APPEND
	}
	p.written[name] = true
	f, err := p.FS.OpenFile(temporary, flag, mode)
	if err == nil {
		_, err = f.Write(text)
		if err = cmp.Or(err, f.Close()); err == nil && !gather {
			err = cmp.Or(p.FS.Chmod(temporary, mode), p.FS.Rename(temporary, full))
		}
		if err != nil && !gather {
			_ = p.FS.Remove(temporary)
		}
	}
	if err != nil {
		return fmt.Errorf("**** Can't write file %s : %s", name, command.Reason(err))
	}
	return nil
}

// remove deletes a file, and the folders that it leaves empty.
func (p *patcher) remove(name string) error {
	if err := p.FS.Remove(p.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for dir := path.Dir(name); dir != "." && dir != "/"; dir = path.Dir(dir) {
		if info, err := p.FS.Lstat(p.Path(dir)); err != nil || !info.IsDir() || p.FS.Remove(p.Path(dir)) != nil {
			break
		}
	}
	return nil
}
