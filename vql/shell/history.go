package shell

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/reeflective/readline"

	"github.com/vqload/vqload/vql/syntax"
)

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
