package syntax

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
	"github.com/mattn/go-runewidth"
)

// Error is a statement that cannot be parsed. It never holds a secret.
type Error struct {
	Pos     Position
	Message string
	// Excerpt is the line, and under it a caret.
	Excerpt string
	// Unsupported marks valid Denodo VQL for a feature that vqload lacks.
	Unsupported bool
}

func (e *Error) Error() string {
	place := fmt.Sprintf("line %d, column %d", e.Pos.Line, e.Pos.Column)
	if e.Pos.Filename != "" {
		place = e.Pos.Filename + ", " + place
	}
	return strings.TrimSuffix(place+": "+e.Message+"\n"+e.Excerpt, "\n")
}

// Unsupported is the error for what is valid in Denodo, and that vqload lacks.
// A mistake in typing is never one.
type Unsupported string

func (u Unsupported) Error() string { return string(u) }

// Lacks names an unsupported feature, and after a semicolon what to do instead.
func Lacks(format string, arguments ...any) error {
	return Unsupported("vqload does not support " + fmt.Sprintf(format, arguments...))
}

// Unwrap gives an Unsupported, or nil.
func (e *Error) Unwrap() error {
	if !e.Unsupported {
		return nil
	}
	return Unsupported(e.Message)
}

// refusal is an error of the hand-written rules. It says what was expected, or
// names an unsupported feature, or has a whole message.
type refusal struct {
	at                         lexer.Position
	expected, feature, message string
}

func (r *refusal) Error() string { return r.expected + r.feature + r.message }

func expected(lex *lexer.PeekingLexer, what string) error {
	return &refusal{at: lex.Peek().Pos, expected: what}
}

func unsupported(at lexer.Position, feature string) error { return &refusal{at: at, feature: feature} }

func (r Raw) errorAt(offset int, message string) *Error {
	pos := r.Pos
	pos.Advance(r.Text[:offset])
	text, at := hide(r.Text, r.secretsNear(offset), offset)
	return &Error{Pos: pos, Message: message, Excerpt: excerpt(text, at)}
}

// secretsNear adds the value after a word that was not understood, since that
// word may be a garbled name for a password.
func (r Raw) secretsNear(offset int) []span {
	found := secrets(r.Text)
	if key := scan(r.Text, offset); key.kind == nameToken {
		value := scan(r.Text, key.end)
		if r.Text[value.start:value.end] == "=" {
			value = scan(r.Text, value.end)
		}
		if value.kind == stringToken {
			found = append(found, wholeValue(r.Text, value))
		}
	}
	return found
}

func excerpt(text string, at int) string {
	const reach = 70
	before := text[strings.LastIndexAny(text[:at], "\r\n")+1 : at]
	after := text[at:]
	if end := strings.IndexAny(after, "\r\n"); end >= 0 {
		after = after[:end]
	}
	if len(before) > reach {
		before = "..." + before[len(before)-reach:]
	}
	if len(after) > reach {
		after = after[:reach] + "..."
	}
	before = printable(before)
	return "  " + before + printable(after) + "\n  " + strings.Repeat(" ", runewidth.StringWidth(before)) + "^"
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r == 0x7f {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(text, "?"))
}

// unexpected words the error for the token at an offset.
func (r Raw) unexpected(offset int, choices []string) *Error {
	token := scan(r.Text, offset)
	word := r.Text[token.start:token.end]
	secret := slices.ContainsFunc(secrets(r.Text), func(s span) bool { return s.start <= offset && offset < s.end })
	var message string
	switch {
	case token.kind == lexer.EOF:
		message = "the statement ends too soon"
	case token.kind == stringToken, secret:
		message = "unexpected text"
	default:
		message = "unexpected " + printable(runewidth.Truncate(word, 40, "..."))
	}
	if near := nearest(word, choices); near != "" && !secret {
		choices = []string{near}
	}
	const most = 16
	if len(choices) > most {
		choices = append(choices[:most:most], "another clause")
	}
	if last := len(choices) - 1; last > 0 {
		message += "; expected " + strings.Join(choices[:last], ", ") + " or " + choices[last]
	} else if last == 0 {
		message += "; expected " + choices[0]
	}
	return r.errorAt(offset, "syntax error: "+message)
}

// nearest finds the keyword that a word is a typing mistake for.
func nearest(word string, choices []string) string {
	best, least := "", 3
	if len(word) < 4 || len(word) > 40 {
		return ""
	}
	for _, choice := range choices {
		if distance := levenshtein.ComputeDistance(strings.ToUpper(word), choice); distance < least && len(choice) > 3 {
			best, least = choice, distance
		}
	}
	// PASSWORD is meant for USERPASSWORD.
	if at := slices.IndexFunc(choices, func(choice string) bool {
		return wordEnd(choice) == len(choice) && strings.Contains(choice, strings.ToUpper(word))
	}); best == "" && at >= 0 {
		return choices[at]
	}
	return best
}

func (r Raw) needs(clause string) error { return r.errorAt(len(r.Text), "the statement needs "+clause) }

func (r Raw) lacks(feature string) error { return r.lacksAt(0, feature) }

func (r Raw) lacksAt(offset int, feature string) *Error {
	e := r.errorAt(offset, Lacks("%s", feature).Error())
	e.Unsupported = true
	return e
}

// explain turns a parser's error into an Error.
func (r Raw) explain(err error, rule rule, tokens []lexer.Token) *Error {
	offset := offsetOf(err)
	own, isOwn := errors.AsType[*refusal](err)
	bad, isBadValue := errors.AsType[badValue](err)
	switch {
	case isOwn && own.feature != "":
		return r.lacksAt(offset, own.feature)
	case isOwn && own.expected != "":
		return r.unexpected(offset, []string{own.expected})
	case isOwn:
		return r.errorAt(offset, own.message)
	case isBadValue:
		return r.errorAt(offset, string(bad))
	}
	at := slices.IndexFunc(tokens, func(t lexer.Token) bool { return t.Pos.Offset >= offset })
	head := headOf(r.Text)
	if len(head) > 1 && head[0] == "CREATE" && head[1] == "TABLE" && strings.EqualFold(tokens[at].Value, "AS") {
		return r.errorAt(offset, "syntax error: CREATE TABLE makes a view of what exists; "+
			"CREATE REMOTE TABLE name INTO embedded AS SELECT ... makes a table")
	}
	if at > 0 && tokens[at].Value == "." && tokens[at-1].Value == ")" {
		return r.lacksAt(tokens[at].Pos.Offset, "the fields of a register, since it reads one as text; "+
			"select them in a wrapper's SQLSENTENCE")
	}
	for _, token := range tokens[:at+1] {
		feature := unsupportedWord(token.Value)
		if feature != "" {
			return r.lacksAt(token.Pos.Offset, feature)
		}
	}
	return r.unexpected(offset, acceptedAfter(tokens[:at], rule))
}

func offsetOf(err error) int {
	if own, ok := errors.AsType[*refusal](err); ok {
		return own.at.Offset
	}
	if theirs, ok := errors.AsType[participle.Error](err); ok {
		return theirs.Position().Offset
	}
	return 0
}

// acceptedAfter asks the parser itself what may follow, one token at a time,
// so the answer cannot drift from the grammar.
func acceptedAfter(before []lexer.Token, rule rule) []string {
	const affordable = 20000
	const here, end = MaxStatementSize + 1, MaxStatementSize + 2
	try := func(next ...lexer.Token) error {
		_, err := rule.parse(slices.Concat(before, next, []lexer.Token{lexer.EOFToken(Position{Offset: end})}))
		return err
	}
	accepts := func(kind lexer.TokenType, value string) bool {
		err := try(lexer.Token{Type: kind, Value: value, Pos: Position{Offset: here}})
		return err == nil || offsetOf(err) == end
	}
	var choices []string
	if accepts(stringToken, "'x'") {
		choices = append(choices, "a string in single quotes")
	}
	if accepts(numberToken, "1") {
		choices = append(choices, "a number")
	}
	anyName := accepts(nameToken, "x")
	if anyName && len(choices) == 2 {
		return []string{"a value"}
	}
	for _, word := range literalsOf(rule) {
		kind, shown := nameToken, word
		if wordEnd(word) == 0 {
			kind, shown = symbolToken, `"`+word+`"`
		} else if len(before) > affordable || anyName && !reserved.has(word) {
			continue
		}
		if accepts(kind, word) {
			choices = append(choices, shown)
		}
	}
	if anyName && accepts(nameToken, "ELSE") {
		return []string{"a name"}
	} else if anyName {
		choices = append(choices, "a name")
	}
	if try() == nil {
		choices = append(choices, "the end of the statement")
	}
	return choices
}

// literalsOf lists a rule's keywords and symbols in the grammar's order.
func literalsOf(rule rule) []string {
	var words []string
	for _, match := range regexp.MustCompile(`"([^" ]+)"`).FindAllStringSubmatch(rule.grammar(), -1) {
		if !slices.Contains(words, match[1]) {
			words = append(words, match[1])
		}
	}
	return words
}
