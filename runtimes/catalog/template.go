package catalog

import (
	"regexp"
	"strings"
)

// reference matches what Python's string.Template substitutes, which is how
// Jupyter reads a kernelspec's env: $$, $NAME and ${NAME}.
var reference = regexp.MustCompile(`\$(\$|[A-Za-z_]\w*|\{[A-Za-z_]\w*\})`)

// substitute fills in the variables that env has, and leaves other references as they are.
func substitute(template string, env []string) string {
	return reference.ReplaceAllStringFunc(template, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, ok := lookup(env, strings.Trim(match, "${}")); ok {
			return value
		}
		return match
	})
}

// lookup finds the last value of a variable among KEY=value entries.
func lookup(env []string, name string) (value string, found bool) {
	for _, entry := range env {
		if rest, ok := strings.CutPrefix(entry, name+"="); ok {
			value, found = rest, true
		}
	}
	return value, found
}

// expandHome replaces the ~ of "~" and of "~/path".
func expandHome(arg, home string) string {
	if home != "" && (arg == "~" || strings.HasPrefix(arg, "~/")) {
		return home + arg[1:]
	}
	return arg
}

// Expand fills in a [Runtime.Templated] runtime's references from env, which is
// the sandbox's environment as KEY=value. The server's may hold secrets.
func (r Runtime) Expand(env []string) Runtime {
	r = r.clone()
	for name, value := range r.Env {
		r.Env[name] = substitute(value, env)
	}
	home, _ := lookup(env, "HOME")
	for i, arg := range r.Command {
		r.Command[i] = expandHome(arg, home)
	}
	r.Templated = false
	return r
}
