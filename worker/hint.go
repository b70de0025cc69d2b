package worker

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/properties"
)

// Hint is advice, in the terms of each interface.
type Hint struct {
	CommandLine, VQL string
	// Restricted has the CONTEXT keys in it that only administrators may give, each followed by a space.
	Restricted string
}

// Option names a property that one load may be given, with a value unless that
// is empty: --skip-rows 2, or CONTEXT ('skip_rows' = '2').
func Option(property *properties.Declaration, value string) Hint {
	flag := strings.ReplaceAll(property.Alias, "_", "-")
	hint := Hint{VQL: fmt.Sprintf("CONTEXT ('%s' = %s)", property.Alias, Enclose(value, "'"))}
	if !property.AnyUser {
		hint.Restricted = property.Alias + " "
	}
	switch value {
	case "":
		hint.CommandLine, hint.VQL = "--"+flag, fmt.Sprintf("the CONTEXT key '%s'", property.Alias)
	case "true":
		hint.CommandLine = "--" + flag
	case "false":
		hint.CommandLine = "--no-" + flag
	default:
		hint.CommandLine = "--" + flag + " " + ShellWord(value)
	}
	return hint
}

// ShellWord quotes text that a shell would not pass on as it is.
func ShellWord(text string) string {
	if !strings.ContainsAny(text, " \t\n\"'`\\$&|;<>()[]{}*?!#~^") {
		return text
	}
	if strings.Contains(text, "'") && !strings.ContainsAny(text, "\"`\\$!") {
		return `"` + text + `"`
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Hintf formats a hint. An argument that is itself a Hint, such as an Option,
// is worded for each interface.
func Hintf(format string, arguments ...any) Hint {
	inVQL := make([]any, len(arguments))
	var restricted string
	for i, argument := range arguments {
		inVQL[i] = argument
		if hint, isHint := argument.(Hint); isHint {
			inVQL[i] = hint.VQL
			restricted += hint.Restricted
		}
	}
	return Hint{CommandLine: fmt.Sprintf(format, arguments...), VQL: fmt.Sprintf(format, inVQL...), Restricted: restricted}
}

// String is the wording for the command line.
func (h Hint) String() string { return h.CommandLine }

// After puts the hint behind a cause.
func (h Hint) After(cause string) string {
	if h.CommandLine == "" {
		return cause
	}
	return cause + "; " + h.CommandLine
}

// InVQL returns the same error, with its hints worded for a VQL statement.
func InVQL(err error) error {
	if err == nil {
		return nil
	}
	if _, done := err.(reworded); done { //nolint:errorlint // A wrapper may add a hint of its own.
		return err
	}
	return reworded{err, reword(err)}
}

type reworded struct {
	error
	text string
}

func (r reworded) Error() string { return r.text }

func (r reworded) Unwrap() error { return r.error }

// reword swaps each hint in an error's message. A hint follows the values that
// its error quotes, so the last match is the hint even if a value has its text.
func reword(err error) string {
	text := err.Error()
	for _, hint := range hintsIn(err) {
		at := strings.LastIndex(text, hint.CommandLine)
		if at >= 0 && hint.CommandLine != "" {
			text = text[:at] + hint.VQL + text[at+len(hint.CommandLine):]
		}
	}
	return text
}

// RestrictedKeys returns the CONTEXT keys that an error advises and that only administrators may give.
func RestrictedKeys(err error) (keys []string) {
	for _, hint := range hintsIn(err) {
		keys = append(keys, strings.Fields(hint.Restricted)...)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// hintsIn returns the hints of an error and of all its causes, those of the causes first.
func hintsIn(err error) (hints []Hint) {
	switch wrapper := err.(type) { //nolint:errorlint // This walks the whole tree.
	case reworded:
		// Its hints are worded already, so only their keys still matter.
		return []Hint{{Restricted: strings.Join(RestrictedKeys(wrapper.error), " ")}}
	case interface{ Unwrap() error }:
		hints = hintsIn(wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		for _, cause := range wrapper.Unwrap() {
			hints = append(hints, hintsIn(cause)...)
		}
	}
	if hinted, hasHint := err.(interface{ Advice() Hint }); hasHint {
		hints = append(hints, hinted.Advice())
	}
	return hints
}

// Advise adds a hint to an error, on a line of its own.
func Advise(err error, hint Hint) error { return &advised{err, hint} }

type advised struct {
	cause  error
	advice Hint
}

func (a *advised) Error() string { return a.cause.Error() + "\n" + a.advice.CommandLine }

func (a *advised) Unwrap() error { return a.cause }

func (a *advised) Advice() Hint { return a.advice }
