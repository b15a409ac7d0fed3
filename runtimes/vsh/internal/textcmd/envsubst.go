package textcmd

import (
	"regexp"
	"slices"
	"strings"
)

func envsubstTool() tool {
	return tool{name: "envsubst", flags: "v|variables", run: envsubst, help: `[OPTION] [SHELL-FORMAT]
Replace $NAME and ${NAME} in stdin with exported variables. With SHELL-FORMAT, replace only those that it names.
  -v, --variables  print the names in SHELL-FORMAT
`}
}

func envsubst(j *job) error {
	if err := j.atMostOperands(1); err != nil {
		return err
	}
	reference := regexp.MustCompile(`\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\}`)
	var only []string
	for _, found := range reference.FindAllString(strings.Join(j.Operands, ""), -1) {
		only = append(only, strings.Trim(found, "${}"))
	}
	if j.Has("v") {
		for _, name := range only {
			j.out.line([]byte(name), '\n')
		}
		return nil
	}
	stdin := &input{j, "-", j.Stdin}
	return stdin.eachLine(func(line []byte, terminated bool) error {
		for at := reference.FindIndex(line); at != nil && j.out.err == nil; at = reference.FindIndex(line) {
			if name := strings.Trim(string(line[at[0]:at[1]]), "${}"); len(j.Operands) == 0 || slices.Contains(only, name) {
				j.out.put(line[:at[0]])
				j.out.text(j.Getenv(name))
			} else {
				j.out.put(line[:at[1]])
			}
			line = line[at[1]:]
		}
		j.out.put(line)
		if terminated {
			j.out.char('\n')
		}
		return nil
	})
}
