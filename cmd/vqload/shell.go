package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/shell"
)

// shellCommand is `vqload shell`.
type shellCommand struct{ scriptFlags }

// Run prompts on a terminal, and else runs its input as a script.
func (c *shellCommand) Run(g *globals) error {
	return c.withRunner(g, func(runner *shell.Runner) error {
		if !shell.IsTerminal(os.Stdin) || !shell.IsTerminal(os.Stdout) {
			return runScripts(runner, []shell.Script{{Text: os.Stdin}})
		}
		return g.withEngine(func(engine *exec.Engine) error {
			runtime := engine.Runtime
			return runner.Prompt(context.Background(), filepath.Join(runtime.Home, "shell_history"), runtime.Properties.Keys())
		})
	})
}
