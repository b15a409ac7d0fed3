package vsh_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

func Example() {
	sh, err := vsh.New(vsh.Options{
		Files:     map[string]string{"words.txt": "b\na\nb\n"},
		LazyFiles: map[string]func() ([]byte, error){"user.json": func() ([]byte, error) { return []byte(`{"id": 7}`), nil }},
	})
	if err != nil {
		log.Fatal(err)
	}
	result, err := sh.Exec(context.Background(), `sort -u "$1" | paste -sd,; jq .id user.json`, "words.txt")
	fmt.Print(result.Stdout, result.ExitCode, err)
	// Output:
	// a,b
	// 7
	// 0 <nil>
}

func Example_customCommand() {
	upper := command.Command{Name: "upper", Run: func(c *command.Call) error {
		text, err := c.ReadAll(c.Stdin)
		if err == nil {
			_, err = fmt.Fprint(c.Stdout, strings.ToUpper(string(text)))
		}
		return err
	}}
	sh, err := vsh.New(vsh.Options{Commands: []command.Command{upper}})
	if err != nil {
		log.Fatal(err)
	}
	result, _ := sh.Exec(context.Background(), "echo hello | upper")
	fmt.Print(result.Stdout)
	// Output: HELLO
}

func Example_limits() {
	sh, err := vsh.New(vsh.Options{Limits: command.Limits{LoopIterations: 1000}})
	if err != nil {
		log.Fatal(err)
	}
	result, err := sh.Exec(context.Background(), "while true; do :; done")
	fmt.Println(result.ExitCode, err)
	// Output: 126 the limit of 1000 rounds of a loop is passed; raise it with the limit option LoopIterations
}

func ExampleShell_Run() {
	sh, err := vsh.New(vsh.Options{})
	if err != nil {
		log.Fatal(err)
	}
	code, err := sh.Run(context.Background(), vsh.Script{
		Text: `while read -r name; do echo "$GREETING, $name"; done`, Env: map[string]string{"GREETING": "Hello"},
		Streams: vsh.Streams{Stdin: strings.NewReader("pipes\nfiles\n"), Stdout: os.Stdout},
	})
	fmt.Println(code, err)
	// Output:
	// Hello, pipes
	// Hello, files
	// 0 <nil>
}

func ExampleSession() {
	sh, err := vsh.New(vsh.Options{})
	if err != nil {
		log.Fatal(err)
	}
	session := sh.NewSession()
	defer session.Close()
	for _, script := range []string{"cd /tmp; n=41", `echo "$PWD $((n + 1))"`} {
		result, _ := session.Exec(context.Background(), script)
		fmt.Print(result.Stdout)
	}
	// Output: /tmp 42
}
