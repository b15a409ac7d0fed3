// Command guest does what its arguments say, for the tests of WASI commands.
package main

import (
	"io"
	"os"
	"strconv"
	"time"
)

func say(text string, err error) {
	if err != nil {
		text = err.Error()
	}
	os.Stdout.WriteString(text + "\n")
}

func main() {
	var held [][]byte
	for args := os.Args[1:]; len(args) > 1; args = args[2:] {
		switch verb, arg := args[0], args[1]; verb {
		case "read":
			data, err := os.ReadFile(arg)
			say(string(data), err)
		case "save":
			data, _ := io.ReadAll(os.Stdin)
			say("saved", os.WriteFile(arg, data, 0o666))
		case "list":
			entries, err := os.ReadDir(arg)
			names := ""
			for _, entry := range entries {
				names += entry.Name() + ","
			}
			say(names, err)
		case "mkdir":
			say("made", os.Mkdir(arg, 0o777))
		case "remove":
			say("removed", os.Remove(arg))
		case "env":
			say(os.Getenv(arg), nil)
		case "year":
			say(strconv.Itoa(time.Now().Year()), nil)
		case "exit":
			code, _ := strconv.Atoi(arg)
			os.Exit(code)
		case "hoard":
			for {
				held = append(held, make([]byte, 1<<20))
			}
		}
	}
}
