package interp

import (
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

func (sh *Shell) getopts(args []string) int {
	if args = operandsOf(args); len(args) < 2 {
		return sh.misuse("getopts: usage: getopts optstring name [arg ...]")
	}
	spec, quiet := strings.CutPrefix(args[0], ":")
	name, words := args[1], args[2:]
	if len(words) == 0 {
		words = sh.params
	}
	n, _ := parseInt(sh.get("OPTIND"))
	index, offset := int(min(max(n, 1), int64(len(words)+1)))-1, sh.optionOffset
	if index == len(words) || offset >= len(words[index]) {
		offset = 0
	}
	finish := func(status int, letter string, argument ...string) int {
		if len(argument) > 0 {
			sh.assign("OPTARG", argument[0])
		} else if !sh.find("OPTARG").is(attrReadonly) {
			sh.remove("OPTARG", anyScope)
		}
		sh.assign("OPTIND", strconv.Itoa(index+1))
		if sh.optionOffset = offset; !script.IsName(name) {
			return sh.failf(1, "getopts: `%s': not a valid identifier", name)
		} else if !sh.assign(name, letter) {
			return 2
		}
		return status
	}
	if offset == 0 {
		if index == len(words) || len(words[index]) < 2 || words[index][0] != '-' {
			return finish(1, "?")
		} else if words[index] == "--" {
			index++
			return finish(1, "?")
		}
		offset = 1
	}
	letter, rest := words[index][offset:offset+1], words[index][offset+1:]
	takes := strings.Contains(spec, letter+":") && letter != ":"
	if offset++; rest == "" || takes {
		index, offset = index+1, 0
	}
	complaint, code := "illegal option", "?"
	switch {
	case letter == ":" || !strings.Contains(spec, letter):
	case !takes:
		return finish(0, letter)
	case rest != "":
		return finish(0, letter, rest)
	case index < len(words):
		index++
		return finish(0, letter, words[index-1])
	default:
		complaint, code = "option requires an argument", ":"
	}
	if quiet {
		return finish(0, code, letter)
	} else if sh.get("OPTERR") != "0" {
		sh.warn(sh.name + ": " + complaint + " -- " + letter + "\n")
	}
	return finish(0, "?")
}
