// Package jscmd holds the virtual shell's node and js-exec. They run the stock
// WASI build of QuickJS, with the files under js/ as the commonly used part of
// Node's library.
//
// That build knows no symlinks, file modes, working directory or network. So it
// is not given the shell's files or streams: the library sends requests on the
// engine's stdout, and reads this package's replies from the engine's stdin.
package jscmd

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/netcmd"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/wasicmd"
)

// version is the Node whose behaviour the library follows.
const version = "v20.19.0"

// realNode ends each message about something that is lacking.
const realNode = "is not available in the virtual shell's node, which is QuickJS; the isolation levels namespace, gvisor and none have real Node.js"

// stackKiB makes deep recursion a RangeError before the engine's stack of 2 MiB is used up.
const stackKiB = "1800"

const nodeHelp = `Usage: node [options] [FILE | -] [arguments]
Runs JavaScript on QuickJS, with the commonly used parts of Node's library.
  -e, --eval CODE       run CODE
  -p, --print CODE      run CODE and print its value
  -c, --check           check the syntax only
  -r, --require MODULE  load MODULE first
  --input-type=TYPE     take CODE or stdin as module or commonjs
  -v, --version         print the version of Node that is followed
`

const jsExecHelp = `Usage: js-exec [options] [-c CODE | FILE | -] [arguments]
Is node, but that a script may use await and return, and finds require and fs as globals.
  -c CODE        run CODE
  -m, --module   take the code as an ES module
  -V, --version  print the version of Node that is followed
`

//go:embed js/boot.mjs
var boot string

// Options says what the commands run on.
type Options struct {
	// Engine is quickjs-ng's qjs-wasi-reactor.wasm.
	Engine *wasicmd.Module
	// Network says what fetch may reach.
	Network netcmd.Options
}

// Commands returns node and js-exec.
func Commands(o Options) []command.Command {
	const nodeUsage, jsExecUsage = 9, 2
	return []command.Command{
		{Name: "node", Help: nodeHelp, Run: o.command(parseNode, nodeUsage)},
		{Name: "js-exec", Help: jsExecHelp, Run: o.command(parseJSExec, jsExecUsage)},
	}
}

// program is what to run. The library gets it as the reply to "start".
type program struct {
	// Without Code and File, the code is stdin.
	Code    *string  `json:"code,omitempty"`
	File    string   `json:"file"`
	Args    []string `json:"args"`
	Preload []string `json:"preload"`
	Type    string   `json:"type"`
	Print   bool     `json:"print"`
	Check   bool     `json:"check"`
	JSExec  bool     `json:"jsExec"`
	Session bool     `json:"session"`

	Dir      string   `json:"dir"`
	Env      []string `json:"env"`
	Umask    uint32   `json:"umask"`
	Version  string   `json:"version"`
	RealNode string   `json:"realNode"`

	// message is printed in place of a run, for --help and --version.
	message string
}

// operands takes what follows the options.
func (p *program) operands(args []string) {
	if p.Code == nil && len(args) > 0 && args[0] != "-" {
		p.File, args = args[0], args[1:]
	}
	p.Args = args
}

func isOption(args []string) bool { return len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' }

func parseNode(args []string) (p program, _ error) {
	for isOption(args) {
		name, value, attached := strings.Cut(args[0], "=")
		if args = args[1:]; name == "--" {
			break
		}
		switch name {
		case "-p", "--print":
			if p.Print = true; !attached && (len(args) == 0 || isOption(args)) {
				continue
			}
			fallthrough
		case "-e", "--eval", "-pe", "-r", "--require", "--input-type":
			if !attached && len(args) == 0 {
				return p, fmt.Errorf("%s requires an argument", name)
			} else if !attached {
				value, args = args[0], args[1:]
			}
		}
		switch name {
		case "-e", "--eval", "-p", "--print", "-pe":
			p.Code, p.Print = &value, p.Print || name == "-pe"
		case "-r", "--require":
			p.Preload = append(p.Preload, value)
		case "--input-type":
			if p.Type = value; value != "module" && value != "commonjs" {
				return p, errors.New(`--input-type must be "module" or "commonjs"`)
			}
		case "-c", "--check":
			p.Check = true
		case "-v", "--version":
			p.message = version + "\n"
		case "-h", "--help":
			p.message = nodeHelp
		case "--session":
			p.Session = true
		case "--no-warnings", "--no-deprecation", "--trace-warnings", "--trace-uncaught", "--experimental-fetch", "--experimental-modules":
			// These ask for what is so already.
		default:
			return p, fmt.Errorf("bad option: %s %s", name, realNode)
		}
	}
	p.operands(args)
	return p, nil
}

func parseJSExec(args []string) (p program, _ error) {
	p.JSExec = true
	for p.Code == nil && isOption(args) {
		name := args[0]
		if args = args[1:]; name == "--" {
			break
		}
		switch name {
		case "-c":
			if len(args) == 0 {
				return p, errors.New("option requires an argument -- 'c'")
			}
			p.Code, args = &args[0], args[1:]
		case "-m", "--module":
			p.Type = "module"
		case "-V", "--version":
			p.message = version + "\n"
		case "--strip-types":
			return p, errors.New("TypeScript " + realNode)
		default:
			return p, fmt.Errorf("unrecognized option '%s'", name)
		}
	}
	p.operands(args)
	return p, nil
}

func (o Options) command(parse func([]string) (program, error), badUsage command.Exit) func(*command.Call) error {
	return func(c *command.Call) error {
		p, err := parse(c.Args[1:])
		if err != nil {
			c.Warnf("%s", err)
			return badUsage
		}
		if p.message != "" {
			_, err = io.WriteString(c.Stdout, p.message)
			return err
		}
		if p.Code == nil && p.File == "" && wasicmd.IsTerminal(c.Stdin) {
			c.Warnf("there is no prompt here; type a program and then Ctrl-D, or use -e")
		}
		p.Dir, p.Env, p.Umask, p.Version, p.RealNode = c.Dir, c.Env, uint32(c.Umask), version, realNode
		return o.run(c, p)
	}
}

func (o Options) run(c *command.Call, p program) error {
	ctx, stop := context.WithCancelCause(c.Context)
	h := newHost(ctx, stop, c, p, o.Network)
	defer h.close()
	if p.Session && c.CatchInterrupts != nil {
		h.interrupts = c.CatchInterrupts()
	}
	complaints := &capture{budget: c.Budget, limit: 64 << 10}
	defer complaints.release()
	engine := command.Command{Run: func(inner *command.Call) error {
		return wasicmd.Execute(inner, o.Engine, wasicmd.Run{Args: []string{"qjs", "--std", "--stack-size", stackKiB, "-m", "-e", boot}})
	}}
	code := engine.Invoke(&command.Call{
		Context: ctx, Args: c.Args[:1], Budget: c.Budget, FS: h.sources, Dir: "/", Stdin: h, Stdout: h, Stderr: complaints,
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var err error
	if len(complaints.data) > 0 {
		// The engine's words stand alone at the end if js/main.cjs has reported the rejection.
		const rejection = "Possibly unhandled promise rejection: "
		text := strings.TrimSuffix(string(complaints.data), rejection)
		_, err = io.WriteString(c.Stderr, strings.ReplaceAll(text, rejection, "Uncaught (in promise) "))
	}
	return cmp.Or(err, error(command.Exit(code)))
}
