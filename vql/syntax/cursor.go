package syntax

import (
	"strings"

	"github.com/alecthomas/participle/v2/lexer"
)

// cursor reads tokens for the rules that are written by hand. It keeps the first
// error, and from then on acts as if the statement had ended. So a rule needs to
// check for an error only once, at its end.
type cursor struct {
	lex *lexer.PeekingLexer
	err error
}

var endOfStatement = lexer.EOFToken(Position{})

func (c *cursor) peek() *lexer.Token {
	if c.err != nil {
		return &endOfStatement
	}
	return c.lex.Peek()
}

func (c *cursor) next() string {
	if c.err != nil {
		return ""
	}
	return c.lex.Next().Value
}

// accept consumes the words if they all come next.
func (c *cursor) accept(words ...string) bool { return c.err == nil && accept(c.lex, words...) }

// fail records an error, which may be nil, unless there is one already.
func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *cursor) expected(what string) { c.fail(expected(c.lex, what)) }

// require consumes a word or a symbol that must come next.
func (c *cursor) require(word string) {
	switch {
	case c.accept(word):
	case wordEnd(word) == 0:
		c.expected(`"` + word + `"`)
	default:
		c.expected(word)
	}
}

// take consumes a token that must be of a type, and returns its text as typed.
func (c *cursor) take(kind lexer.TokenType, what string) string {
	if c.peek().Type != kind {
		c.expected(what)
	}
	return c.next()
}

func (c *cursor) name(what string) Name { return nameOf(c.take(nameToken, what)) }

func (c *cursor) text() string { return textOf(c.take(stringToken, "a string in single quotes")) }

// accept consumes the words if they all come next.
func accept(lex *lexer.PeekingLexer, words ...string) bool {
	start := lex.MakeCheckpoint()
	for _, word := range words {
		if value := lex.Peek().Value; len(value) != len(word) || !strings.EqualFold(value, word) {
			lex.LoadCheckpoint(start)
			return false
		}
		lex.Next()
	}
	return true
}

func peekSecond(lex *lexer.PeekingLexer) *lexer.Token {
	defer lex.LoadCheckpoint(lex.MakeCheckpoint())
	lex.Next()
	return lex.Peek()
}
