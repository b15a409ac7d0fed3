package interp

import (
	"errors"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
	"github.com/sandhost/sandhost/workspace"
)

// newShell returns a shell that has run nothing, in the process of t.
func newShell(t *task, env []string) *Shell {
	epoch := t.sys.epochs.Add(1)
	vars, options := pristine()
	sh := &Shell{
		task: *t, owner: owner{epoch, epoch}, lineage: new(lineage), options: options, name: "bash", lastArg: "bash",
		scopes: []scope{{vars: shared[string, *variable]{m: vars}}}, pid: t.proc.PID, started: time.Now(), stdin: t.fds.get(0), ownDepth: t.depth,
		oneStatus: -1,
	}
	globals := sh.scopes[0].vars.edit(sh)
	define := func(name, text string, attrs attributes) {
		globals[name] = &variable{text: text, set: true, attrs: attrs, owner: sh.owner}
		sh.held += int64(len(name)+len(text)) + entryCost
	}
	for _, entry := range env {
		name, text, _ := strings.Cut(entry, "=")
		switch v := vars[name]; {
		case strings.HasPrefix(name, functionPrefix) && strings.HasSuffix(name, functionSuffix):
			sh.importFunction(strings.TrimSuffix(name[len(functionPrefix):], functionSuffix), text)
		case name == "SHELLOPTS" || name == "BASHOPTS":
			for name := range strings.SplitSeq(text, ":") {
				if o, ok := findOption(name, entry[0] == 'S'); ok {
					sh.setOption(o.option, true)
				}
			}
			globals[name] = &variable{attrs: v.attrs | attrExport}
		case name != "IFS" && !v.is(attrComputed|attrReadonly|attrInteger):
			define(name, text, attrExport)
		}
	}
	level, _ := parseInt(sh.get("SHLVL"))
	define("SHLVL", strconv.FormatInt(level+1, 10), attrExport)
	define("PPID", strconv.Itoa(t.proc.Parent), attrInteger|attrReadonly)
	if sh.dir = path.Clean(sh.dir); sh.get("PWD") != sh.dir && t.depth > 1 {
		if physical, err := workspace.Resolve(sh.sys.FS, sh.dir); err == nil {
			sh.dir = physical
		}
	}
	define("PWD", sh.dir, attrExport)
	if old := sh.get("OLDPWD"); old == "" || sh.checkDir(old) != nil {
		globals["OLDPWD"] = &variable{attrs: attrExport}
	}
	if globals["POSIXLY_CORRECT"] != nil {
		sh.setOption(optPosix, true)
	}
	sh.charge(shellCost)
	return sh
}

const usage = `Usage: bash [option]... [script [argument]...]
       bash [option]... -c command [name [argument]...]
Options: those of set; -O and +O for those of shopt; -i, -l, -s; --login, --noprofile, --norc, --posix, --rcfile FILE, --version.
`

// invocation is the command line of bash.
type invocation struct {
	operands                  []string
	command, fromStdin, login bool
	rcFile                    string
	noRC, noProfile           bool
}

// parseInvocation reports whether to go on.
func (sh *Shell) parseInvocation(args []string) (in invocation, ok bool) {
	fail := func(text string) (invocation, bool) {
		sh.warn("bash: " + text + "\n")
		sh.status = 2
		return in, false
	}
	for len(args) > 0 && args[0] != "" && (args[0][0] == '-' || args[0][0] == '+') {
		arg := args[0]
		switch args = args[1:]; arg {
		case "-", "--":
			in.operands = args
			return in, true
		case "--help":
			sh.print(usage)
			return in, false
		case "--version":
			sh.print("GNU bash, version " + version + " (" + machineType + ")\nThis is Sandhost's virtual shell, which follows that version.\n")
			return in, false
		case "--rcfile", "--init-file":
			if len(args) == 0 {
				return fail(arg + ": option requires an argument")
			}
			in.rcFile, args = args[0], args[1:]
			continue
		case "--login", "--norc", "--noprofile", "--noediting":
			in.login, in.noRC, in.noProfile = in.login || arg == "--login", in.noRC || arg == "--norc", in.noProfile || arg == "--noprofile"
			continue
		case "--posix", "--verbose":
			arg, args = "-o", append([]string{arg[2:]}, args...)
		}
		for _, letter := range []byte(arg[1:]) {
			switch o, known := findLetter(letter); {
			case letter == 'c' || letter == 's' || letter == 'l':
				in.command, in.fromStdin, in.login = in.command || letter == 'c', in.fromStdin || letter == 's', in.login || letter == 'l'
			case (letter == 'o' || letter == 'O') && len(args) > 0:
				named, known := findOption(args[0], letter == 'o')
				if !known {
					return fail(args[0] + ": invalid option name")
				} else if err := checkSupported(named.option, arg[0] == '-'); err != nil {
					return fail(err.Error())
				}
				sh.setOption(named.option, arg[0] == '-')
				args = args[1:]
			case known:
				if err := checkSupported(o, arg[0] == '-'); err != nil {
					return fail(err.Error())
				}
				sh.setOption(o, arg[0] == '-')
			default:
				return fail(arg + ": invalid option")
			}
		}
	}
	in.operands = args
	return in, true
}

// main is the program bash.
func (sh *Shell) main(args []string) {
	sh.name = args[0]
	in, ok := sh.parseInvocation(args[1:])
	operands := in.operands
	switch {
	case !ok:
		return
	case in.command && len(operands) == 0:
		sh.warn("bash: -c: option requires an argument\n")
		sh.status = 2
		return
	case in.command && len(operands) > 1:
		sh.mode, sh.name, sh.params = 'c', operands[1], operands[2:]
	case in.command:
		sh.mode = 'c'
	case in.fromStdin || len(operands) == 0:
		sh.mode, sh.params = 's', operands
		if sh.fds.get(0).isTerminal() && sh.fds.get(2).isTerminal() {
			sh.options.set(optInteractive, true)
		}
	default:
		sh.name, sh.params = operands[0], operands[1:]
	}
	if sh.options.has(optInteractive) {
		sh.becomeInteractive()
	}
	sh.step(func() { sh.startup(in) })
	switch {
	case sh.flow != running:
	case sh.mode == 'c':
		sh.assign("BASH_EXECUTION_STRING", operands[0])
		sh.interpret(script.NewReader(host{sh}, operands[0], 1), true)
	case sh.mode == 0:
		sh.runScript()
	case sh.interactive:
		sh.converse()
	default:
		r := script.NewReader(host{sh}, "", 1)
		r.More = func(bool) string {
			line, _ := sh.readRecord(sh.ctx, sh.fds.get(0), nil, '\n') // any error ends the script
			return string(line)
		}
		sh.interpret(r, false)
	}
}

// startup reads the files that bash reads before its commands.
func (sh *Shell) startup(in invocation) {
	home, _ := sh.tilde("")
	read := func(name string) bool {
		text, err := sh.readScript(name)
		if err == nil {
			sh.runFile(name, text)
		}
		return err == nil
	}
	if sh.options.set(optLoginShell, in.login); in.login && !in.noProfile {
		read("/etc/profile")
		_ = read(home+"/.bash_profile") || read(home+"/.bash_login") || read(home+"/.profile")
	}
	for _, name := range []string{"BASH_COMPAT", "EXECIGNORE"} {
		if asksForMissing(name, sh.get(name)) {
			sh.errorf("%s is not supported; remove it from the environment", name)
			sh.leave(exiting, 2)
		}
	}
	switch name := sh.get("BASH_ENV"); {
	case !sh.interactive && name != "":
		read(sh.prompt(name))
	case !sh.interactive || in.login || in.noRC:
	case in.rcFile != "":
		read(in.rcFile)
	default:
		read(home + "/.bashrc")
	}
}

func (sh *Shell) runScript() {
	text, err := sh.readScript(sh.name)
	if errors.Is(err, fs.ErrNotExist) && !strings.Contains(sh.name, "/") {
		if found := sh.candidates(sh.name, sh.get("PATH"), false, 1); found != nil {
			text, err = sh.readScript(found[0])
		}
	}
	if first, _, _ := strings.Cut(text, "\n"); strings.Contains(first, "\x00") {
		err = errBinary
	}
	if err != nil {
		sh.warn("bash: " + sh.name + ": " + command.Reason(err) + "\n")
		sh.status = failureCode(err)
		return
	}
	sh.charge(int64(len(text)))
	sh.frames = []frame{{name: "main", source: sh.name}}
	sh.interpret(script.NewReader(host{sh}, strings.ReplaceAll(text, "\x00", ""), 1), false)
}
