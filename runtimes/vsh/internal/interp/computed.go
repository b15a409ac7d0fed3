package interp

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sandhost/sandhost/workspace"
)

const (
	version     = "5.2.15(1)-release"
	machineType = "x86_64-pc-linux-gnu"
	// DefaultPath is the PATH of a shell that is given none.
	DefaultPath = "/usr/local/bin:/usr/bin:/bin"
	defaultIFS  = " \t\n"
	hostname    = "localhost"
	// missingVariables are those that bash would fill in. Expanding one is an error.
	missingVariables = "BASH_ALIASES BASH_ARGC BASH_ARGV BASH_CMDS"
)

// pristine is the state with which every shell starts. It has no owner, so no
// shell changes it.
var pristine = sync.OnceValues(func() (map[string]*variable, optionSet) {
	vars := map[string]*variable{}
	for name, text := range map[string]string{
		"BASH": "/bin/bash", "BASH_VERSION": version, "HOSTNAME": hostname, "HOSTTYPE": "x86_64", "MACHTYPE": machineType,
		"OSTYPE": "linux-gnu", "IFS": defaultIFS, "OPTERR": "1", "PS4": "+ ", "PATH": DefaultPath, "SHELL": "/bin/bash", "TERM": "dumb",
	} {
		vars[name] = &variable{text: text, set: true}
	}
	for name := range strings.FieldsSeq(`_ BASH_ARGV0 BASH_COMMAND BASH_LINENO BASH_SOURCE BASH_SUBSHELL DIRSTACK EPOCHREALTIME
		EPOCHSECONDS FUNCNAME LINENO PIPESTATUS SECONDS`) {
		vars[name] = &variable{attrs: attrComputed}
	}
	for name := range strings.FieldsSeq("BASHPID HISTCMD RANDOM SRANDOM") {
		vars[name] = &variable{attrs: attrComputed | attrInteger}
	}
	user := strconv.Itoa(workspace.UserID)
	vars["SHELLOPTS"] = &variable{attrs: attrComputed | attrReadonly}
	vars["BASHOPTS"] = vars["SHELLOPTS"]
	vars["UID"] = &variable{text: user, set: true, attrs: attrInteger | attrReadonly}
	vars["EUID"] = vars["UID"]
	vars["GROUPS"] = &variable{array: newArray(user), set: true}
	vars["OPTIND"] = &variable{text: "1", set: true, attrs: attrInteger}
	vars["BASH_VERSINFO"] = &variable{array: newArray("5", "2", "15", "1", "release", machineType), set: true, attrs: attrReadonly}
	var options optionSet
	for o := range allOptions() {
		options.set(o.option, o.initially)
	}
	return vars, options
})

// compute returns the present value of a variable such as RANDOM.
func (sh *Shell) compute(name string, stored *variable) *variable {
	v := &variable{attrs: stored.attrs &^ attrComputed, set: true}
	number := func(n int) { v.text = strconv.Itoa(n) }
	switch name {
	case "_":
		v.text = sh.lastArg
	case "BASH_ARGV0":
		v.text = sh.name
	case "BASH_COMMAND":
		if sh.current != nil {
			v.text = sh.current.Summary()
		}
	case "BASH_SUBSHELL":
		number(sh.subshells)
	case "BASHPID":
		number(sh.proc.PID)
	case "HISTCMD":
		number(len(sh.history))
	case "LINENO":
		number(sh.line)
	case "RANDOM":
		number(sh.random())
	case "SRANDOM":
		v.text = strconv.FormatUint(uint64(rand.Uint32()), 10)
	case "SECONDS":
		number(int(time.Since(sh.started).Seconds()))
	case "EPOCHSECONDS":
		v.text = strconv.FormatInt(time.Now().Unix(), 10)
	case "EPOCHREALTIME":
		now := time.Now()
		v.text = fmt.Sprintf("%d.%06d", now.Unix(), now.Nanosecond()/1000)
	case "SHELLOPTS", "BASHOPTS":
		v.text = sh.enabledOptions(name == "SHELLOPTS")
	case "DIRSTACK":
		v.array = newArray(sh.directories()...)
	case "PIPESTATUS":
		if v.array = newArray(); sh.oneStatus >= 0 {
			v.array.put(0, strconv.Itoa(sh.oneStatus))
		}
		for i, code := range sh.pipeStatus {
			v.array.put(int64(i), strconv.Itoa(code))
		}
	default:
		v.array = newArray(sh.callStack(name)...)
		v.set = name != "FUNCNAME" || len(v.array.values) > 0
	}
	return v
}

func (sh *Shell) callStack(name string) (values []string) {
	if name == "FUNCNAME" && sh.localScope() == 0 {
		return nil
	}
	for _, f := range slices.Backward(sh.frames) {
		switch name {
		case "FUNCNAME":
			values = append(values, f.name)
		case "BASH_SOURCE":
			values = append(values, f.source)
		default:
			values = append(values, strconv.Itoa(f.callLine))
		}
	}
	return values
}

// random gives bash's numbers for a seed: Park and Miller's generator, with its
// halves folded, and never the same twice running.
func (sh *Shell) random() int {
	const modulus = 1<<31 - 1
	if sh.seed == 0 {
		sh.seed = rand.Uint32N(modulus-1) + 1
	}
	for previous := sh.lastRandom; sh.lastRandom == previous; {
		sh.seed = max(uint32(uint64(sh.seed)*16807%modulus), 1)
		sh.lastRandom = (sh.seed>>16 ^ sh.seed) & 0x7fff
	}
	return int(sh.lastRandom)
}

func (sh *Shell) storeComputed(name, value string) {
	switch n, _ := parseInt(value); name {
	case "RANDOM":
		if sh.seed, sh.lastRandom = uint32(n), 0; sh.seed == 0 {
			sh.seed = 123459876
		}
	case "SECONDS":
		sh.started = time.Now().Add(-time.Duration(n) * time.Second)
	case "BASH_ARGV0":
		sh.name = value
	}
}

// changed acts on an assignment to, or the removal of, a variable that the shell uses.
func (sh *Shell) changed(name string) {
	switch name {
	case "PATH":
		sh.hashed.m = nil
	case "OPTIND":
		sh.optionOffset = 0
	case "GLOBIGNORE":
		if text, set := sh.lookup(name); !set || text != "" {
			sh.options.set(optDotglob, set)
		}
	case "POSIXLY_CORRECT":
		sh.setOption(optPosix, sh.find(name) != nil)
	}
}

// asksForMissing reports whether a variable's value would switch on something of bash's that this shell lacks.
func asksForMissing(name, value string) bool {
	return (name == "EXECIGNORE" || name == "BASH_COMPAT" && value != "5.2" && value != "52") && value != ""
}

// byteLocale reports whether each byte is a character. With no locale set, text is UTF-8.
func (sh *Shell) byteLocale() bool {
	for _, name := range [...]string{"LC_ALL", "LC_CTYPE", "LANG"} {
		if locale := sh.get(name); locale != "" {
			return locale == "C" || locale == "POSIX"
		}
	}
	return false
}

func (sh *Shell) ifs() string {
	const maxIFS = 1024 // each byte that is split is looked for in it
	if text, ok := sh.lookup("IFS"); ok {
		return text[:min(len(text), maxIFS)]
	}
	return defaultIFS
}
