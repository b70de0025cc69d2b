package shell

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/mattn/go-runewidth"
	"github.com/reeflective/readline"
	"golang.org/x/term"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/output"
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

type completer struct {
	executor Executor
	keys     []string
}

func (c *completer) complete(line []rune, cursor int) readline.Completions {
	prefix, candidates := c.candidates(string(line[:cursor]))
	completions := readline.CompleteValues(slices.DeleteFunc(candidates, func(candidate string) bool {
		return !strings.HasPrefix(strings.ToLower(candidate), strings.ToLower(prefix))
	})...)
	completions.PREFIX = prefix
	return completions
}

// candidates returns the word being typed, and all that could stand there.
func (c *completer) candidates(before string) (prefix string, all []string) {
	if strings.Count(before, "'")%2 == 1 {
		return before[strings.LastIndexByte(before, '\'')+1:], c.propertyKeys()
	}
	rest := strings.TrimRightFunc(before, func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) })
	prefix = before[len(rest):]
	// All the keywords at once would push the prompt off the screen.
	if prefix != "" {
		all = syntax.Keywords()
	}
	words := strings.Fields(strings.ToUpper(rest))
	if len(words) == 0 {
		return prefix, all
	}
	switch words[len(words)-1] {
	case "FROM", "JOIN", "INTO":
		return prefix, append(c.names("LIST VIEWS ALL"), c.names("LIST DATASOURCES")...)
	case "VIEW", "TABLE", "REFRESH":
		return prefix, c.names("LIST VIEWS ALL")
	}
	return prefix, append(all, c.names("LIST VIEWS ALL")...)
}

func (c *completer) propertyKeys() []string {
	keys := slices.Clone(c.keys)
	for _, key := range c.keys {
		if short, found := strings.CutPrefix(key, properties.Prefix); found {
			keys = append(keys, short)
		}
	}
	for _, declaration := range properties.Declarations() {
		if declaration.Alias != "" {
			keys = append(keys, declaration.Alias)
		}
	}
	return keys
}

// names returns the first column of a listing, or nothing if that fails.
func (c *completer) names(listing string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	var text bytes.Buffer
	_, _ = c.executor.Execute(ctx, syntax.Raw{Text: listing}, &exec.Printer{Style: exec.Style{Format: output.CSV}, Out: &text})
	rows, _ := csv.NewReader(&text).ReadAll()
	var names []string
	for _, row := range rows[min(1, len(rows)):] {
		names = append(names, syntax.Name(row[0]).Quoted())
	}
	return names
}

const historyLength = 2000

// savedHistory keeps what was typed in memory, and in a private file with its
// secrets masked. The file has one quoted entry per line.
type savedHistory struct {
	readline.History
	path string
}

// openHistory starts afresh when the file cannot be read.
func openHistory(path string) savedHistory {
	h := savedHistory{readline.NewInMemoryHistory(), path}
	content, _ := os.ReadFile(path)
	lines := strings.Split(string(content), "\n")
	for _, line := range lines[max(len(lines)-historyLength, 0):] {
		if entry, err := strconv.Unquote(line); err == nil {
			_, _ = h.History.Write(entry)
		}
	}
	return h
}

func (h savedHistory) Write(entry string) (int, error) {
	n, err := h.History.Write(entry)
	if err != nil || isExit(entry) {
		return n, err
	}
	file, err := os.OpenFile(h.path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return n, err
	}
	_, err = fmt.Fprintln(file, strconv.Quote(syntax.Mask(entry)))
	return n, errors.Join(err, file.Close())
}
