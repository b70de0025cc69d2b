package column

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/vqload/vqload/worker"
)

// Fault is why one row cannot be loaded. The slot of the value is NULL.
type Fault struct {
	Row int
	// Column is empty when the row as a whole is wrong.
	Column string
	// Value is the value as the source spelt it.
	Value string
	// Reason says what is wrong, such as "is not a whole number".
	Reason string
	// Hint names the option that would mend it, if there is one.
	Hint worker.Hint
	// Swallowed is how many further rows of the source lie within this one, as
	// behind a stray quote. Each counts as a bad row of its own.
	Swallowed int
}

const mostShown = 80

func (f Fault) String() string { return f.Hint.After(f.cause()) }

func (f Fault) cause() string {
	switch {
	case f.Column == "":
		return f.Reason
	case f.Value == "" || strings.HasPrefix(f.Reason, decimalMisfit):
		return fmt.Sprintf("column %s: %s", f.Column, f.Reason)
	}
	return fmt.Sprintf("column %s: %q %s", f.Column, shorten(f.Value), f.Reason)
}

func shorten(value string) string {
	if len(value) <= mostShown {
		return value
	}
	end := mostShown
	for end > mostShown-utf8.UTFMax && !utf8.RuneStart(value[end]) {
		end--
	}
	return value[:end] + "..."
}

// Origin knows where a batch's rows came from. It is asked about bad rows only.
type Origin interface {
	// Place is such as "orders.csv, line 12".
	Place(row int) string
}

// RowError is a bad row that failed a load or a read.
type RowError struct {
	Place string
	Fault Fault
}

func (e *RowError) Error() string { return e.Place + ": " + e.Fault.String() }

// Advice is the hint that InVQL rewords.
func (e *RowError) Advice() worker.Hint { return e.Fault.Hint }
