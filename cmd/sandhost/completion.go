package main

import (
	"fmt"
	"io"
	"regexp"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandhost/sandhost/host/config"
)

// bashFallback follows Cobra's script, which otherwise needs the package
// bash-completion. Cobra calls this function only where that is not loaded.
const bashFallback = `
__sandhost_init_completion() {
    local line=${COMP_LINE:0:COMP_POINT}
    read -ra words <<<"$line"
    [[ $line == *[[:space:]] ]] && words+=("")
    cword=$((${#words[@]} - 1))
    cur=${words[cword]}
}
`

func completionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "completion SHELL", Short: "Print the completion script for bash, zsh or fish",
		Example: `  eval "$(sandhost completion bash)"`,
		Args:    exactly(1), ValidArgs: []string{"bash", "zsh", "fish"},
		RunE: func(cmd *cobra.Command, args []string) error {
			root, out := cmd.Root(), cmd.OutOrStdout()
			switch args[0] {
			case "bash":
				if err := root.GenBashCompletionV2(out, true); err != nil {
					return err
				}
				_, err := io.WriteString(out, bashFallback)
				return err
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			}
			return fmt.Errorf("there is no completion for %q; the shells are bash, zsh, fish", args[0])
		},
	}
}

// addCompletions has the shell offer files only where the help names one, and a setting's choices for its flag.
func addCompletions(root *cobra.Command) {
	namesFiles := regexp.MustCompile(`\b(FILE|DIR|PATH|SRC)\b`).MatchString
	offer := func(placeholders string, choices []string) cobra.CompletionFunc {
		if namesFiles(placeholders) {
			return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
		}
		return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
	}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.ValidArgs == nil {
			cmd.ValidArgsFunction = offer(cmd.Use, nil)
		}
		for _, flags := range []*pflag.FlagSet{cmd.Flags(), cmd.PersistentFlags()} {
			flags.VisitAll(func(flag *pflag.Flag) {
				placeholder, _ := pflag.UnquoteUsage(flag)
				_ = cmd.RegisterFlagCompletionFunc(flag.Name, offer(placeholder, choices(flag.Name))) // fails only for a flag seen twice
			})
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(root)
}

// choices returns the values that a flag takes, or nil if they are not a list.
func choices(flag string) []string {
	if flag == "isolation" {
		return levels().Names()
	}
	return config.Choices(flag)
}
