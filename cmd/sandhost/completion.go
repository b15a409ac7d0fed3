package main

import (
	"context"
	"embed"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/config"
)

// completeCommand is what the shells' scripts run, with the words up to the
// cursor. They hold no list of their own, so they cannot fall behind the binary.
const completeCommand = "__complete"

// offerFiles, as the only line, leaves it to the shell to offer files.
const offerFiles = ":files"

//go:embed completion
var completionScripts embed.FS

func shells() []string { return []string{"bash", "zsh", "fish"} }

func printCompletion(_ context.Context, flags *flag.FlagSet, args []string) error {
	args, err := parse(flags, args, 1)
	if err != nil {
		return err
	}
	script, err := completionScripts.ReadFile("completion/sandhost." + args[0])
	if err != nil {
		return fmt.Errorf("there is no completion for %q; the shells are %s", args[0], strings.Join(shells(), ", "))
	}
	_, err = os.Stdout.Write(script)
	return err
}

// complete returns what the last word could become, each with any description after a tab.
func complete(words []string) []string {
	words = joinEquals(words)
	if len(words) == 0 {
		return nil
	}
	before, word := words[:len(words)-1], words[len(words)-1]
	var offers []string
	if c, args, ok := findCommand(before); ok {
		offers = c.offers(args, word)
	} else {
		offers = commandsAfter(before)
	}
	return slices.DeleteFunc(offers, func(offer string) bool { return offer != offerFiles && !strings.HasPrefix(offer, word) })
}

// joinEquals undoes bash's splitting of --flag=value into three words.
func joinEquals(words []string) (joined []string) {
	for i, word := range words {
		last := len(joined) - 1
		if last >= 0 && strings.HasPrefix(joined[last], "-") && (word == "=" || words[i-1] == "=") {
			joined[last] += word
		} else {
			joined = append(joined, word)
		}
	}
	return joined
}

// commandsAfter offers the next word of each command that starts with some words.
func commandsAfter(before []string) (offers []string) {
	for _, c := range commands() {
		name := strings.Fields(c.name)
		if len(name) <= len(before) || !slices.Equal(name[:len(before)], before) {
			continue
		}
		offer := name[len(before)]
		if len(name) == len(before)+1 {
			offer += "\t" + c.summary
		}
		if !slices.Contains(offers, offer) {
			offers = append(offers, offer)
		}
	}
	return offers
}

// flags returns those that the command defines before it looks at its arguments.
func (c command) flags() *flag.FlagSet {
	flags := flag.NewFlagSet(c.name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	_ = c.run(context.Background(), flags, []string{"--help"}) // it ends with flag.ErrHelp
	return flags
}

func (c command) offers(args []string, word string) (offers []string) {
	if slices.Contains(args, "--") {
		return nil
	}
	flags := c.flags()
	if name, _, joined := strings.Cut(word, "="); joined && strings.HasPrefix(word, "-") {
		return valueOffers(flagWithValue(flags, name), name+"=")
	}
	if len(args) > 0 {
		if f := flagWithValue(flags, args[len(args)-1]); f != nil {
			return valueOffers(f, "")
		}
	}
	switch {
	case strings.HasPrefix(word, "-"), c.arguments == "":
		flags.VisitAll(func(f *flag.Flag) {
			_, usage := flag.UnquoteUsage(f)
			offers = append(offers, "--"[:min(2, len(f.Name))]+f.Name+"\t"+usage)
		})
	case c.arguments == "SHELL":
		return shells()
	case namesFiles(c.arguments):
		return []string{offerFiles}
	}
	return offers
}

// flagWithValue returns the flag that a word names, if it takes a value.
func flagWithValue(flags *flag.FlagSet, word string) *flag.Flag {
	f := flags.Lookup(strings.TrimLeft(word, "-"))
	if f == nil || !strings.HasPrefix(word, "-") {
		return nil
	}
	if placeholder, _ := flag.UnquoteUsage(f); placeholder == "" {
		return nil
	}
	return f
}

func valueOffers(f *flag.Flag, prefix string) (offers []string) {
	if f == nil {
		return nil
	}
	if placeholder, _ := flag.UnquoteUsage(f); namesFiles(placeholder) {
		return []string{offerFiles}
	}
	for _, choice := range config.Choices(f.Name) {
		offers = append(offers, prefix+choice)
	}
	return offers
}

func namesFiles(placeholders string) bool {
	return slices.ContainsFunc([]string{"FILE", "DIR", "PATH", "SRC"}, func(name string) bool { return strings.Contains(placeholders, name) })
}
