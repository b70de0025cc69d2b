package shell

import (
	"bytes"
	"context"
	"encoding/csv"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/reeflective/readline"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/output"
	"github.com/vqload/vqload/vql/syntax"
)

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
