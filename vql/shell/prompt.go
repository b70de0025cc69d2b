package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/mattn/go-runewidth"
	"github.com/reeflective/readline"
	"golang.org/x/term"

	"github.com/vqload/vqload/vql/syntax"
)

// Prompt reads statements from the terminal until EXIT or Ctrl-D. Ctrl-C
// cancels the running statement only. Keys are the property keys to complete.
func (r *Runner) Prompt(ctx context.Context, historyFile string, keys []string) error {
	r.interactive = true
	editor := readline.NewShell()
	var room headroom
	editor.Prompt.Primary(func() string {
		prompt := r.Executor.Database() + "> "
		room.keep(prompt + string(*editor.Line()))
		return prompt
	})
	editor.AcceptMultiline = func(line []rune) bool { return isComplete(string(line)) }
	editor.Completer = (&completer{executor: r.Executor, keys: keys}).complete
	editor.History.Add("history", openHistory(historyFile))
	for option, on := range map[string]bool{
		"completion-ignore-case": true, "menu-complete-display-prefix": true, "enable-bracketed-paste": true,
		// Else é and the rest of Latin-1 are taken for Alt and a letter.
		"convert-meta": false,
		// The probe drops keys that arrive with its answer, and waits for ever for none.
		"cursor-position-probe": false,
	} {
		if err := editor.Config.Set(option, on); err != nil {
			return err
		}
	}
	// A Ctrl-C between a statement and the next prompt must not end the shell.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)

	r.Monitor.Print("End a statement with ; and leave with EXIT or Ctrl-D. HELP lists the statements.")
	for {
		text, err := editor.Readline()
		switch {
		case errors.Is(err, readline.ErrInterrupt):
		case errors.Is(err, io.EOF), err == nil && isExit(text):
			return nil
		case err != nil:
			return err
		case isBackslashCommand(text):
			r.Monitor.Print("vqload has no backslash commands; try LIST VIEWS ALL; DESC name; or HELP")
		case !r.answer(ctx, text):
			return nil
		case r.lost:
			return errors.New("the session has ended; start the shell again")
		}
	}
}

// headroom keeps free rows below the input, whose height it remembers. On the
// screen's last row the editor, without its probe, would draw over the output.
type headroom int

func (h *headroom) keep(input string) {
	width, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || width == 0 {
		return
	}
	rows := 0
	for line := range strings.SplitSeq(input, "\n") {
		rows += 1 + runewidth.StringWidth(line)/width
	}
	if needed := min(2+max(rows-int(*h), 0), height-1); needed > 0 {
		const down = "\x1bD"
		fmt.Printf("%s\x1b[%dA", strings.Repeat(down, needed), needed)
	}
	*h = headroom(rows)
}

// answer runs what was typed, and reports whether the shell is to go on. A
// signal to end it first lets the statement roll back.
func (r *Runner) answer(ctx context.Context, text string) bool {
	alive, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	ctx, stop = signal.NotifyContext(alive, os.Interrupt)
	defer stop()
	r.runScript(ctx, "", strings.NewReader(text))
	r.summarize()
	return alive.Err() == nil
}

func isExit(text string) bool {
	switch strings.ToUpper(strings.Trim(text, "; \t\r\n")) {
	case "EXIT", "QUIT", `\Q`:
		return true
	}
	return false
}

func isBackslashCommand(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), `\`) }

// isComplete lets those who do not know about semicolons get help, and out.
func isComplete(text string) bool {
	words := strings.Fields(text)
	return isExit(text) || isBackslashCommand(text) || len(words) > 0 && strings.EqualFold(words[0], "HELP") || syntax.Complete(text)
}
