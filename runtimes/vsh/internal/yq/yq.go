// Package yq is mikefarah's yq, on its library yqlib.
//
// The library keeps its settings in globals, reads the host's files and variables, and
// has no limits. So each run passes settings of its own, and wraps every operator of its
// expression: to replace those that would reach the host, and to count memory.
package yq

import (
	"bufio"
	"bytes"
	"cmp"
	"container/list"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/mikefarah/yq/v4/pkg/yqlib"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/guard"
	"github.com/sandhost/sandhost/workspace"
)

// Commands returns yq.
func Commands() []command.Command { return []command.Command{{Name: "yq", Help: help, Run: run}} }

const help = `Usage: yq [eval|eval-all] [OPTION]... [EXPRESSION] [FILE]...
Run an expression of mikefarah's yq on each document, or with eval-all (ea) on all together.
  -p, --input-format F    yaml, json, toml, xml, csv, tsv, props, ini, base64 or uri
  -o, --output-format F   the same, or shell
  -i, --inplace   -n, --null-input   -e, --exit-status   -P, --prettyPrint
  -I, --indent N   -r, --unwrapScalar[=false]   -N, --no-doc   -0, --nul-output   -M, --no-colors
  -c, --yaml-compact-seq-indent   -s, --split-exp EXPRESSION   -f, --front-matter extract|process
  --from-file FILE   --expression EXPRESSION   --header-preprocess=false
  --csv-separator C   --csv-auto-parse=false   --xml-attribute-prefix S   --xml-content-name S
`

const flags = "p|input-format= o|output-format= j|tojson i|inplace n|null-input e|exit-status P|prettyPrint I|indent= r|unwrapScalar N|no-doc " +
	"0|nul-output M|no-colors c|yaml-compact-seq-indent s|split-exp= f|front-matter= from-file= expression= header-preprocess " +
	"csv-separator= csv-auto-parse xml-attribute-prefix= xml-content-name= V|version h|help"

type node = yqlib.CandidateNode

// job is one run of the command.
type job struct {
	command.Flags
	// mu is held for each use of call and guard. See [run].
	mu    sync.Mutex
	call  *command.Call
	guard guard.Guard
	meter
	// switchedOff has the options that were given as --name=false.
	switchedOff []string
	indent      int
}

// prepareLibrary keeps yqlib's warnings, which quote users' data, out of the host's log.
var prepareLibrary = sync.OnceFunc(func() {
	yqlib.GetLogger().SetSlogger(slog.New(slog.DiscardHandler))
	// The first merge of an anchor writes to a global, which concurrent shells must not race for.
	_, _ = yqlib.NewAllAtOnceEvaluator().EvaluateNodes(`"{<<: *a}" | "[&a {}, " + . + "]" | from_yaml | explode(.)`, &node{})
})

// run works in a goroutine, since one operator of the library cannot be interrupted. After a
// cancellation the goroutine leaves the call alone, and ends when that operator does.
func run(c *command.Call) error {
	prepareLibrary()
	j, ended := &job{call: c}, make(chan error, 1)
	defer j.guard.Watch(c, j.countHeld)()
	go func() {
		defer func() {
			switch reason := recover().(type) {
			case nil:
			case guard.Abort:
				ended <- reason.Err
			default:
				ended <- fmt.Errorf("the expression cannot be evaluated: %v", reason)
			}
		}()
		ended <- j.main()
	}()
	select {
	case err := <-ended:
		return err
	case <-c.Context.Done():
		j.mu.Lock()
		defer j.mu.Unlock()
		return c.Err()
	}
}

// withCall runs a function that uses the call, unless the command has been stopped. An error aborts the job.
func (j *job) withCall(use func(c *command.Call) error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.guard.Must(j.call.Err())
	j.guard.Must(use(j.call))
}

// Write writes to stdout.
func (j *job) Write(p []byte) (n int, err error) {
	j.withCall(func(c *command.Call) error { n, err = c.Stdout.Write(p); return err })
	return n, err
}

func (j *job) readFile(name string) (data []byte) {
	j.withCall(func(c *command.Call) (err error) { data, err = c.ReadFile(name); return err })
	return data
}

func (j *job) isFile(name string) (found bool) {
	j.withCall(func(c *command.Call) error {
		info, err := c.FS.Stat(c.Path(name))
		found = err == nil && !info.IsDir()
		return nil
	})
	return found
}

// value returns an option's value, which may be given as in -o=json.
func (j *job) value(name, otherwise string) string {
	if value, given := j.Value(name); given {
		return strings.TrimPrefix(value, "=")
	}
	return otherwise
}

// parseOptions also takes the switches that are written as --name=true and --name=false.
func (j *job) parseOptions() (err error) {
	var args []string
	for _, arg := range j.call.Args[1:] {
		name, value, _ := strings.Cut(arg, "=")
		on, notBool := strconv.ParseBool(value)
		switch alone, _ := command.ParseFlags(flags, []string{name}); { // it fails for an option that takes a value
		case len(alone.List) == 1 && notBool == nil && !on:
			j.switchedOff = append(j.switchedOff, alone.List[0].Name)
		case len(alone.List) == 1 && on:
			args = append(args, name)
		default:
			args = append(args, arg)
		}
	}
	if j.Flags, err = command.ParseFlags(flags, args); err != nil {
		return fmt.Errorf("%w (%s)", err, gnu.RealPrograms)
	}
	if j.indent, err = strconv.Atoi(j.value("I", "2")); err != nil || j.indent < 0 || j.indent > maxIndent {
		return fmt.Errorf("the indentation must be a number from 0 to %d", maxIndent)
	}
	return nil
}

// operands returns the expression and the files.
func (j *job) operands() (expression string, files []string, together bool) {
	files, expression = j.Operands, j.value("expression", "")
	if len(files) > 0 && slices.Contains([]string{"e", "eval", "ea", "eval-all"}, files[0]) {
		together, files = files[0] == "ea" || files[0] == "eval-all", files[1:]
	}
	switch script := j.value("from-file", ""); {
	case script == "" && len(files) > 0 && strings.HasSuffix(files[0], ".yq") && j.isFile(files[0]):
		script, files = files[0], files[1:]
		fallthrough
	case script != "":
		expression = strings.ReplaceAll(strings.TrimPrefix(string(j.readFile(script)), byteOrderMark), "\r\n", "\n")
	case expression == "" && len(files) > 0 && files[0] != "-" && !j.isFile(files[0]):
		expression, files = files[0], files[1:]
	}
	if j.Has("P") {
		expression = cmp.Or(expression, ".") + "\n| " + yqlib.PrettyPrintExp
	}
	if len(files) == 0 && !j.Has("n") {
		files = []string{"-"}
	}
	return expression, files, together
}

func (j *job) main() error {
	if err := j.parseOptions(); err != nil {
		return err
	} else if asked := j.Last("V", "h"); asked != "" {
		_, err := io.WriteString(j, map[string]string{"h": help, "V": "yq (https://github.com/mikefarah/yq/) version v4.55.1\n"}[asked])
		return err
	}
	source, files, together := j.operands()
	first := slices.Concat(files, []string{"-"})[0]
	switch {
	case j.Has("n") && len(files) > 0:
		return errors.New("cannot pass files in when using null-input flag")
	case j.Has("i") && (first == "-" || j.Has("s")):
		return errors.New("write in place flag only applicable when giving an expression and at least one file, without -s")
	case j.Has("f") && (len(files) != 1 || j.value("f", "") != "extract" && j.value("f", "") != "process"):
		return errors.New("--front-matter takes extract or process, and one file")
	}
	input, output := j.formats(first)
	expression, encoder := j.parse(source), j.encoder(output)
	var out io.Writer = j
	result := &heldText{job: j}
	if j.Has("i") {
		out = result
	}
	writer, parts := yqlib.NewSinglePrinterWriter(out), &splitter{job: j, extension: output}
	if j.Has("s") {
		writer, parts.name = parts, j.parse(j.value("s", ""))
	}
	printer := yqlib.NewPrinter(encoder, writer)
	printer.SetNulSepOutput(j.Has("0"))
	rest := j.readInputs(files, input, together, func(documents *list.List) {
		results := j.evaluate(yqlib.Context{MatchingNodes: documents}, expression).MatchingNodes
		j.prepareToPrint(results, encoder.CanHandleAliases())
		j.guard.Must(printer.PrintResults(results))
	})
	parts.finish()
	if j.value("f", "") == "process" {
		if _, err := out.Write(rest); err != nil {
			return err
		}
	}
	if j.Has("e") && !printer.PrintedAnything() {
		return errors.New("no matches found")
	} else if j.Has("i") {
		j.writeFile(first, result)
	}
	return nil
}

// heldText is output that waits to go into a file.
type heldText struct {
	job  *job
	data []byte
}

func (t *heldText) Write(p []byte) (int, error) {
	t.job.withCall(func(c *command.Call) error { return c.Reserve(2 * int64(len(p))) })
	t.data = append(t.data, p...)
	return len(p), nil
}

// writeFile replaces a file whole or not at all.
func (j *job) writeFile(name string, text *heldText) {
	j.withCall(func(c *command.Call) error {
		defer c.Release(2 * int64(len(text.data)))
		if err := c.FS.MkdirAll(path.Dir(c.Path(name)), 0o777&^c.Umask); err != nil {
			return err
		}
		return workspace.Replace(c.FS, c.Path(name), bytes.NewReader(text.data), 0o666&^c.Umask)
	})
}

// splitter prints each result into a file that an expression names.
type splitter struct {
	job       *job
	name      *yqlib.ExpressionNode
	extension string
	index     int
	file      string
	text      *heldText
}

func (s *splitter) GetWriter(result *node) (*bufio.Writer, error) {
	s.finish()
	context := yqlib.Context{MatchingNodes: result.AsList()}
	context.SetVariable("index", scalar("!!int", strconv.Itoa(s.index)).AsList())
	if s.file = ""; s.name != nil {
		if first := s.job.evaluate(context, s.name).MatchingNodes.Front(); first != nil {
			s.file = first.Value.(*node).Value
		}
	}
	if path.Ext(s.file) == "" {
		s.file += "." + cmp.Or(map[string]string{"json": "json", "props": "properties"}[s.extension], "yml")
	}
	s.index, s.text = s.index+1, &heldText{job: s.job}
	return bufio.NewWriter(s.text), nil
}

func (s *splitter) finish() {
	if s.text != nil {
		s.job.writeFile(s.file, s.text)
	}
}
