package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// completionCommand prints what makes a shell ask vqload for completions.
type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

// Help adds an example to --help.
func (*completionCommand) Help() string {
	return "Add this to the shell's start-up file:\n\n\teval \"$(vqload completion bash)\""
}

// Run prints the script.
func (c *completionCommand) Run() error {
	const bash = "complete -o default -C vqload vqload"
	_, err := fmt.Println(map[string]string{
		"bash": bash,
		"zsh":  "autoload -U +X bashcompinit && bashcompinit\n" + bash,
		"fish": "complete -c vqload -a '(COMP_LINE=(commandline -cp) vqload)'",
	}[c.Shell])
	return err
}

// completions returns the words that fit at the end of a command line. The shells offer the names of files by themselves.
func completions(node *kong.Node, line string) []string {
	words := strings.Split(strings.ReplaceAll(line, "=", " "), " ")
	typed, previous := words[len(words)-1], words[max(len(words)-2, 0)]
	var choices []string
	for _, command := range node.Children {
		if slices.Contains(words[:len(words)-1], command.Name) {
			node, choices = command, nil
			break
		}
		choices = append(choices, command.Name)
	}
	for _, argument := range node.Positional {
		choices = append(choices, argument.EnumSlice()...)
	}
	for _, flag := range slices.Concat(node.AllFlags(true)...) {
		if previous == "--"+flag.Name && !flag.IsBool() {
			choices = flag.EnumSlice()
			break
		}
		if strings.HasPrefix(typed, "-") {
			choices = append(choices, "--"+flag.Name)
		}
		if strings.HasPrefix(typed, "-") && flag.Tag.Negatable != "" {
			choices = append(choices, "--no-"+flag.Name)
		}
	}
	return slices.DeleteFunc(choices, func(choice string) bool { return choice == "" || !strings.HasPrefix(choice, typed) })
}
