package filecmd

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

// action returns nil unless name is one.
func (f *finder) action(name string) (predicate, error) {
	switch name {
	case "-prune":
		return func(file *found) bool { file.pruned = true; return true }, nil
	case "-quit":
		return func(*found) bool { f.quit = true; return true }, nil
	case "-delete":
		if slices.Contains(f.Operands, "-prune") && !slices.Contains(f.Operands, "-depth") {
			return nil, errors.New("-delete turns on -depth, under which -prune does nothing; give -depth to carry on anyway")
		}
		f.depthFirst = true
		return func(file *found) bool {
			return file.path == "." || f.Report(gnu.Failed(f.FS.Remove(f.Path(file.path)), "cannot delete ‘%s’", file.path))
		}, nil
	case "-exec", "-execdir", "-ok", "-okdir":
		return f.execAction(name)
	case "-print", "-print0", "-printf", "-fprint", "-fprint0", "-fprintf":
		return f.printAction(name)
	case "-ls":
		return func(file *found) bool {
			if f.stat(file) == nil {
				return false
			}
			format := "%9i %6k %M %3n %-8u %-8g %8s %Tb %Te  %TY %p"
			if age := time.Since(file.info.ModTime()); age > -time.Hour && age < 180*24*time.Hour {
				format = strings.Replace(format, " %TY", "%TH:%TM", 1)
			}
			if isLink(file.info) {
				format += " -> %l"
			}
			return f.printf(f.Out, format+"\n", file)
		}, nil
	}
	return nil, nil
}

func (f *finder) printAction(name string) (predicate, error) {
	out := f.Out
	if name[1] == 'f' {
		target, err := f.argument(name)
		if err != nil {
			return nil, err
		}
		file, err := f.Create(target)
		if err != nil {
			return nil, err
		}
		out = bufio.NewWriter(file)
		f.finishers = append(f.finishers, func() { f.fail(target, cmp.Or(out.Flush(), file.Close())) })
	}
	if strings.HasSuffix(name, "f") {
		format, err := f.argument(name)
		return func(file *found) bool { return f.printf(out, format, file) }, err
	}
	end := byte('\n')
	if strings.HasSuffix(name, "0") {
		end = 0
	}
	return func(file *found) bool {
		_, _ = out.WriteString(file.path) // a failure lasts, and is reported at the flush
		_ = out.WriteByte(end)
		return true
	}, nil
}

func (f *finder) printf(out *bufio.Writer, format string, file *found) bool {
	for format != "" && !strings.HasPrefix(format, `\c`) && f.Err() == nil {
		text, size := format[:1], 1
		if b, n := gnu.Unescape(format[1:]); text == `\` && n > 0 {
			text, size = string([]byte{b}), 1+n
		} else if d, after := parseDirective(format[1:]); text == "%" && after != "" {
			verb := after[:min(len(after), 1+min(gnu.Span(after, "ACT"), 1))]
			text, size = f.field(d, verb, file), len(format)-len(after)+len(verb)
		}
		_, _ = out.WriteString(text) // a failure lasts, and is reported at the flush
		format = format[size:]
	}
	return true
}

func (f *finder) field(d directive, verb string, file *found) string {
	switch verb {
	case "%":
		return "%"
	case "p":
		return d.text(file.path)
	case "f":
		return d.text(file.name + "/"[:min(len(file.path)-len(strings.TrimRight(file.path, "/")), len(strings.Trim(file.path, "/")), 1)])
	case "h":
		if i := strings.LastIndexByte(file.path, '/'); i >= 0 {
			return d.text(file.path[:i])
		}
		return d.text(".")
	case "H":
		return d.text(file.start)
	case "P":
		return d.text(strings.TrimPrefix(file.path[len(file.start):], "/"))
	case "d":
		return d.number(uint64(file.depth), 10)
	case "y":
		return d.text(kindOf(file.kind).find)
	case "Y":
		info, err := statFile(f.Run, file.path, true)
		if errors.Is(err, syscall.ELOOP) {
			return d.text("L")
		} else if err != nil {
			return d.text("N")
		}
		return d.text(kindOf(info.Mode()).find)
	case "l":
		target, _ := f.FS.Readlink(f.Path(file.path)) // empty for what is no symlink
		return d.text(target)
	case "u", "g":
		return d.text(gnu.User)
	case "U", "G":
		return d.text(strconv.Itoa(workspace.UserID))
	}
	if f.stat(file) == nil {
		return ""
	}
	return f.infoField(d, verb, file.info)
}

func (f *finder) infoField(d directive, verb string, info fs.FileInfo) string {
	a := workspace.AttributesOf(info)
	switch verb[0] {
	case 'm':
		return d.number(uint64(gnu.BitsOf(info.Mode())), 8)
	case 'M':
		return d.text(modeString(info.Mode()))
	case 's':
		return d.text(strconv.FormatInt(info.Size(), 10))
	case 'k':
		return d.text(strconv.FormatInt(diskUse(info)/1024, 10))
	case 'b':
		return d.text(strconv.FormatInt(diskUse(info)/512, 10))
	case 'n', 'i', 'D':
		return d.text(strconv.FormatUint(map[string]uint64{"n": a.Links, "i": a.Inode, "D": a.Device}[verb], 10))
	case 'a', 'c', 't', 'A', 'C', 'T':
		layout := map[string]string{"": "%a %b %e %T.%N0 %Y", "@": "%s.%N0", "+": "%F+%T.%N0", "S": "%S.%N0", "T": "%T.%N0", "X": "%T.%N0"}[verb[1:]]
		return d.text(datetime.Format(timeByLetter(info, verb[0]).In(f.now.Location()), cmp.Or(layout, "%"+verb[1:])))
	}
	return "%" + verb
}

func (f *finder) execAction(name string) (predicate, error) {
	end := 0
	for end < len(f.args) && f.args[end] != ";" && (f.args[end] != "+" || end == 0 || f.args[end-1] != "{}") {
		end++
	}
	if end == 0 || end == len(f.args) {
		return nil, fmt.Errorf("missing argument to `%s'", name)
	}
	words, batched := f.args[:end], f.args[end] == "+"
	f.args = f.args[end+1:]
	place := func(file *found) (dir, arg string) {
		if strings.HasSuffix(name, "dir") {
			return f.Path(gnu.Dir(file.path)), "./" + file.name
		}
		return "", file.path
	}
	if batched {
		return f.batchAction(words[:end-1], place)
	}
	return func(file *found) bool {
		dir, arg := place(file)
		args := make([]string, len(words))
		size := 0
		for i, word := range words {
			if size += len(word) + strings.Count(word, "{}")*len(arg); f.Budget.Fits(int64(size)) != nil {
				return false
			}
			args[i] = strings.ReplaceAll(word, "{}", arg)
		}
		return (name[1] == 'e' || f.Confirm("< %s ... %s > ", args[0], file.path)) && f.execute(dir, args)
	}, nil
}

func (f *finder) batchAction(words []string, place func(*found) (dir, arg string)) (predicate, error) {
	const maxBatch = 128 << 10
	if len(words) == 0 || slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, "{}") }) {
		return nil, errors.New("-exec ... + takes a command, and {} only once, at its end")
	}
	var batch []string
	var batchDir string
	size := 0
	flush := func() {
		if len(batch) > 0 && f.Err() == nil && !f.execute(batchDir, slices.Concat(words, batch)) {
			stderr := f.Stderr // the command has said why
			silence(f.Run)
			f.Failf("")
			f.Stderr = stderr
		}
		batch, size = nil, 0
	}
	f.finishers = append(f.finishers, flush)
	return func(file *found) bool {
		dir, arg := place(file)
		if dir != batchDir || size+len(arg) > maxBatch {
			flush()
		}
		batch, batchDir, size = append(batch, arg), dir, size+len(arg)+1
		return true
	}, nil
}

func (f *finder) execute(dir string, args []string) bool {
	f.Flush()
	code, err := f.Exec(command.Child{Args: args, Dir: dir})
	if err != nil {
		f.Warnf("‘%s’: %s", args[0], gnu.ExecReason(err))
	}
	return err == nil && code == 0
}
