package awk

import (
	"path"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// dialect settles what mawk and gawk do differently. It goes by the command's name.
type dialect int

const (
	// plainAwk is Debian's awk, which is mawk. It has gawk's extensions, though.
	plainAwk dialect = iota
	mawk
	gawk
)

const defaultTimeFormat = "%a %b %e %H:%M:%S %Z %Y"

func (m *machine) chooseDialect(flags command.Flags) {
	m.dialect = map[string]dialect{"mawk": mawk, "gawk": gawk}[path.Base(m.call.Args[0])]
	m.wide = m.dialect == gawk && !flags.Has("b") && !regex.ByteLocale(m.call.Getenv)
	if option, _ := flags.Value("W"); m.dialect == gawk && (flags.Has("posix") || option == "posix") {
		m.dialect = plainAwk // gawk's own numbers and escapes are off
	}
}

// setting returns an element of PROCINFO, without making it.
func (m *machine) setting(name string) string {
	if settings := m.global("PROCINFO").array; settings != nil {
		if e := settings.find(key{name: name}); e != nil {
			return m.text(e.value)
		}
	}
	return ""
}

// procinfoKey refuses an element of PROCINFO that gawk would fill in or obey, and this awk would not.
func (m *machine) procinfoKey(settings *array, k key) key {
	switch {
	case m.dialect == mawk || k.name == "sorted_in":
	case k.name == "FS":
		m.put(settings, k.name, text(map[*cell]string{m.fs: "FS", m.fpat: "FPAT", m.widths: "FIELDWIDTHS"}[m.splitter]))
	case k.name == "strftime":
		if settings.find(k) == nil {
			m.put(settings, k.name, text(defaultTimeFormat))
		}
	default:
		m.fail("PROCINFO[%.100q] is not supported", k.String())
	}
	return k
}

// environment returns the variables for a command: ENVIRON in gawk, and otherwise nil for awk's own.
func (m *machine) environment() []string {
	if m.dialect != gawk {
		return nil
	}
	variables, env := m.arrayOf(m.global("ENVIRON")), []string{}
	for _, k := range m.keys(variables, "") {
		value := m.text(variables.find(k).value)
		m.Allocate(len(k.name) + len(value))
		env = append(env, k.String()+"="+value)
	}
	return env
}
