package syntax

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2/lexer"
)

// The token types. A token's value is its text as typed, quotes included, so
// that a string or a quoted name never passes for a keyword.
const (
	nameToken lexer.TokenType = iota + 1
	stringToken
	numberToken
	symbolToken
	subqueryToken    // a "(" that opens a query
	parameterToken   // $1
	placeholderToken // ${key}
	unclosedToken    // a quote or comment that runs to the end of the text
)

// span is a token's type and place.
type span struct {
	kind       lexer.TokenType
	start, end int
}

// scan finds the first token at or after an offset. It never fails: what is
// not VQL comes back as a symbol, for the grammar to refuse.
func scan(text string, at int) span {
	at = skipBlanks(text, at)
	rest := text[at:]
	if rest == "" {
		return span{lexer.EOF, at, at}
	}
	kind, size := classify(rest)
	return span{kind, at, at + size}
}

func skipBlanks(text string, at int) int {
	for at < len(text) {
		rest := text[at:]
		switch c := rest[0]; {
		case c == ' ', '\t' <= c && c <= '\r':
			at++
		case c == '#', c == '-' && strings.HasPrefix(rest, "--"):
			end := strings.IndexAny(rest, "\r\n")
			if end < 0 {
				return len(text)
			}
			at += end
		case c == '/' && strings.HasPrefix(rest, "/*"):
			end := strings.Index(rest[2:], "*/")
			if end < 0 {
				return at
			}
			at += end + 4
		case c < utf8.RuneSelf:
			return at
		default:
			// Scripts that were joined end to end have byte order marks inside.
			r, size := utf8.DecodeRuneInString(rest)
			if !unicode.IsSpace(r) && r != '\uFEFF' {
				return at
			}
			at += size
		}
	}
	return at
}

func classify(text string) (kind lexer.TokenType, size int) {
	switch c := text[0]; {
	case c == '\'':
		return quoted(text, stringToken)
	case c == '"':
		return quoted(text, nameToken)
	case isDigit(c), c == '.' && digitsEnd(text, 1) > 1:
		return numberToken, numberEnd(text)
	case c == '$' && digitsEnd(text, 1) > 1:
		return parameterToken, digitsEnd(text, 1)
	case c == '$' && placeholderEnd(text) > 0:
		return placeholderToken, placeholderEnd(text)
	case strings.HasPrefix(text, "/*"):
		return unclosedToken, len(text)
	}
	size = wordEnd(text)
	if size > 0 {
		return nameToken, size
	}
	switch text[:min(2, len(text))] {
	case "<=", ">=", "<>", "!=", "||", "::":
		return symbolToken, 2
	}
	_, size = utf8.DecodeRuneInString(text)
	return symbolToken, size
}

func quoted(text string, kind lexer.TokenType) (lexer.TokenType, int) {
	for at := 1; ; at++ {
		next := strings.IndexByte(text[at:], text[0])
		if next < 0 {
			return unclosedToken, len(text)
		}
		at += next + 1
		if at == len(text) || text[at] != text[0] {
			return kind, at
		}
	}
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func digitsEnd(text string, at int) int {
	for at < len(text) && isDigit(text[at]) {
		at++
	}
	return at
}

func numberEnd(text string) int {
	at := digitsEnd(text, 0)
	if at < len(text) && text[at] == '.' {
		at = digitsEnd(text, at+1)
	}
	if at+1 >= len(text) || text[at]|0x20 != 'e' {
		return at
	}
	exponent := at + 1
	if text[exponent] == '+' || text[exponent] == '-' {
		exponent++
	}
	if end := digitsEnd(text, exponent); end > exponent {
		return end
	}
	return at
}

func wordEnd(text string) int {
	for at, r := range text {
		if r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) && (r < utf8.RuneSelf || !unicode.IsMark(r)) {
			return at
		}
	}
	return len(text)
}

// placeholderEnd returns the length of the ${key} that text starts with, or 0.
func placeholderEnd(text string) int {
	if !strings.HasPrefix(text, "${") {
		return 0
	}
	end := strings.IndexAny(text[2:], "${}\n") + 2
	if end < 3 || text[end] != '}' {
		return 0
	}
	return end + 1
}

func unquote(text string) string {
	quote := text[:1]
	return strings.ReplaceAll(text[1:len(text)-1], quote+quote, quote)
}

// wordSet holds keywords in upper case.
type wordSet string

// has ignores letter case. A set is its words with a space between each two.
func (s wordSet) has(word string) bool {
	for member := range strings.SplitSeq(string(s), " ") {
		if len(member) == len(word) && strings.EqualFold(member, word) {
			return true
		}
	}
	return false
}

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
