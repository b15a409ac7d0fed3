package interp

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// option is the position of a name in optionNames.
type option uint8

// The options that have an effect. The rest are refused, or else concern only a terminal and are remembered.
const (
	optAllexport option = iota
	optBraceexpand
	optErrexit
	optErrtrace
	optFunctrace
	optHashall
	optNoclobber
	optNoexec
	optNoglob
	optNounset
	optPipefail
	optPosix
	optVerbose
	optXtrace
	optEmacs
	optVi
	optHistory
	optMonitor
	optIgnoreEOF
	optPhysical
	optInteractive
	optDotglob
	optExpandAliases
	optExtglob
	optFailglob
	optGlobstar
	optInheritErrexit
	optLastpipe
	optNocaseglob
	optNocasematch
	optNullglob
	optPatsubReplacement
	optXpgEcho
	optExtdebug
	optSourcepath
	optGlobskipdots
	optLocalvarInherit
	optExecfail
	optShiftVerbose
	optLoginShell
)

// optionNames has a name for each option, in order. One of "set" starts with
// its letter or "_" and a colon. One that is on at first ends in "+".
const optionNames = `a:allexport B:braceexpand+ e:errexit E:errtrace T:functrace h:hashall+ C:noclobber n:noexec f:noglob u:nounset
	_:pipefail _:posix v:verbose x:xtrace _:emacs _:vi _:history m:monitor _:ignoreeof P:physical i:
	dotglob expand_aliases extglob failglob globstar inherit_errexit lastpipe nocaseglob nocasematch nullglob patsub_replacement+
	xpg_echo extdebug sourcepath+ globskipdots+ localvar_inherit execfail shift_verbose login_shell
	H:histexpand _:interactive-comments+ k:keyword _:nolog b:notify t:onecmd p:privileged
	assoc_expand_once autocd cdable_vars cdspell checkhash checkjobs checkwinsize+ cmdhist+ compat31 compat32 compat40 compat41
	compat42 compat43 compat44 complete_fullquote+ direxpand dirspell extquote+ force_fignore+ globasciiranges+ gnu_errfmt
	histappend histreedit histverify hostcomplete+ huponexit interactive_comments+ lithist localvar_unset mailwarn
	no_empty_cmd_completion noexpand_translation progcomp+ progcomp_alias promptvars+ restricted_shell varredir_close`

// refusedOptions would change what a script does, and are not implemented.
const refusedOptions = `keyword onecmd assoc_expand_once cdable_vars compat31 compat32 compat40 compat41 compat42 compat43 compat44
	localvar_unset restricted_shell varredir_close`

// checkSupported returns an error for turning on one of refusedOptions.
func checkSupported(o option, on bool) error {
	if on && o > optLoginShell {
		for info := range allOptions() {
			if info.option == o && hasWord(refusedOptions, info.name) {
				return fmt.Errorf("the option %s is not supported", info.name)
			}
		}
	}
	return nil
}

type optionSet [2]uint64

func (s *optionSet) has(o option) bool { return s[o>>6&1]&(1<<(o&63)) != 0 }

func (s *optionSet) set(o option, on bool) {
	if s[o>>6&1] &^= 1 << (o & 63); on {
		s[o>>6&1] |= 1 << (o & 63)
	}
}

type optionInfo struct {
	option
	name string
	// letter is 0 for an option of shopt.
	letter    byte
	initially bool
}

func allOptions() iter.Seq[optionInfo] {
	return func(yield func(optionInfo) bool) {
		var o optionInfo
		for entry := range strings.FieldsSeq(optionNames) {
			if o.letter = 0; entry[1] == ':' {
				o.letter, entry = entry[0], entry[2:]
			}
			if o.name, o.initially = strings.CutSuffix(entry, "+"); !yield(o) {
				return
			}
			o.option++
		}
	}
}

func sortedOptions(ofSet bool) []optionInfo {
	list := slices.DeleteFunc(slices.Collect(allOptions()), func(o optionInfo) bool { return (o.letter != 0) != ofSet || o.name == "" })
	// Bash lists autocd first, out of order.
	listed := func(name string) string { return strings.TrimPrefix(name, "autocd") }
	slices.SortFunc(list, func(a, b optionInfo) int { return strings.Compare(listed(a.name), listed(b.name)) })
	return list
}

func findOption(name string, ofSet bool) (optionInfo, bool) {
	for o := range allOptions() {
		if o.name == name && name != "" && (o.letter != 0) == ofSet {
			return o, true
		}
	}
	return optionInfo{}, false
}

func findLetter(letter byte) (option, bool) {
	for o := range allOptions() {
		if o.letter == letter && letter != '_' && letter != 0 {
			return o.option, true
		}
	}
	return 0, false
}

func (sh *Shell) setOption(o option, on bool) {
	if o == optNoexec && sh.interactive {
		return
	}
	switch sh.options.set(o, on); {
	case o == optEmacs && on:
		sh.options.set(optVi, false)
	case o == optVi && on:
		sh.options.set(optEmacs, false)
	case o == optPosix:
		sh.options.set(optExpandAliases, on || sh.interactive)
		sh.options.set(optInheritErrexit, on || sh.options.has(optInheritErrexit))
	case o == optExtdebug:
		sh.options.set(optFunctrace, on)
		sh.options.set(optErrtrace, on)
	}
	sh.env = nil // SHELLOPTS may be exported
}

// optionLetters is $-.
func (sh *Shell) optionLetters() string {
	var letters []byte
	for o := range allOptions() {
		if o.letter != 0 && o.letter != '_' && sh.options.has(o.option) {
			letters = append(letters, o.letter)
		}
	}
	slices.SortFunc(letters, func(a, b byte) int { return int(a^0x20) - int(b^0x20) })
	if sh.mode != 0 {
		letters = append(letters, sh.mode)
	}
	return string(letters)
}

// enabledOptions is SHELLOPTS or BASHOPTS.
func (sh *Shell) enabledOptions(ofSet bool) string {
	var names []string
	for _, o := range sortedOptions(ofSet) {
		if sh.options.has(o.option) {
			names = append(names, o.name)
		}
	}
	return strings.Join(names, ":")
}

func (sh *Shell) printOption(o optionInfo, asCommand bool) {
	state, sign, flag := "off", "+", "-u"
	if sh.options.has(o.option) {
		state, sign, flag = "on", "-", "-s"
	}
	switch {
	case !asCommand:
		sh.print(fmt.Sprintf("%-15s\t%s\n", o.name, state))
	case o.letter != 0:
		sh.print("set " + sign + "o " + o.name + "\n")
	default:
		sh.print("shopt " + flag + " " + o.name + "\n")
	}
}

func (sh *Shell) set(args []string) int {
	if len(args) == 1 {
		sh.listPlainly()
		return 0
	}
	for args = args[1:]; len(args) > 0; {
		arg := args[0]
		if arg == "" || arg[0] != '-' && arg[0] != '+' {
			break
		}
		if args = args[1:]; arg == "--" {
			sh.replaceParams(args)
			return 0
		} else if arg == "-" {
			sh.setOption(optXtrace, false)
			sh.setOption(optVerbose, false)
			break
		}
		for _, letter := range []byte(arg[1:]) {
			o, ok := findLetter(letter)
			switch {
			case letter == 'o' && (len(args) == 0 || args[0] == "" || args[0][0] == '-' || args[0][0] == '+'):
				for _, o := range sortedOptions(true) {
					sh.printOption(o, arg[0] == '+')
				}
				continue
			case letter == 'o':
				named, ok := findOption(args[0], true)
				if !ok {
					return sh.misuse("set: %s: invalid option name", args[0])
				}
				o, args = named.option, args[1:]
			case !ok || o == optInteractive:
				return sh.misuse("set: %c%c: invalid option", arg[0], letter)
			}
			if err := checkSupported(o, arg[0] == '-'); err != nil {
				return sh.misuse("set: %v", err)
			}
			sh.setOption(o, arg[0] == '-')
		}
	}
	if len(args) > 0 {
		sh.replaceParams(args)
	}
	return 0
}

// replaceParams is [Shell.setParams] for "set".
func (sh *Shell) replaceParams(params []string) {
	sh.setParams(params)
	sh.paramsSet = sh.localScope() == 0
}

func (sh *Shell) setParams(params []string) {
	sh.charge(sizeOf(params) - sizeOf(sh.params))
	sh.params = params
}

func (sh *Shell) shopt(args []string) (status int) {
	f, names, ok := sh.flags(args, "psuoq")
	switch {
	case !ok:
		return 2
	case f.has('s') && f.has('u'):
		return sh.failf(1, "shopt: cannot set and unset shell options simultaneously")
	}
	changing := f.has('s') || f.has('u')
	if len(names) == 0 && !f.has('q') {
		for _, o := range sortedOptions(f.has('o')) {
			if !changing || sh.options.has(o.option) == f.has('s') {
				sh.printOption(o, f.has('p'))
			}
		}
	}
	for _, name := range names {
		o, ok := findOption(name, f.has('o'))
		switch {
		case !ok:
			status = sh.failf(1, "shopt: %s: invalid shell option name", name)
			continue
		case changing:
			if err := checkSupported(o.option, f.has('s')); err != nil {
				status = sh.failf(1, "shopt: %v", err)
			} else {
				sh.setOption(o.option, f.has('s'))
			}
			continue
		case !f.has('q'):
			sh.printOption(o, f.has('p'))
		}
		if !sh.options.has(o.option) {
			status = 1
		}
	}
	return status
}
