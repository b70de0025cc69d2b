package syntax

import (
	"strconv"
	"strings"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// badValue is a value that the grammar allows but that cannot be used.
type badValue string

func (b badValue) Error() string { return string(b) }

const givenTwice = badValue("this clause is given twice; keep one")

// Name is an identifier: in lower case, unless it was quoted.
type Name string

func nameOf(token string) Name {
	if strings.HasPrefix(token, `"`) {
		return Name(unquote(token))
	}
	return Name(strings.ToLower(token))
}

// Capture implements participle.Capture.
func (n *Name) Capture(tokens []string) error {
	*n = nameOf(tokens[0])
	return nil
}

// Quoted returns the name as VQL, in quotes if it needs them.
func (n Name) Quoted() string {
	text := string(n)
	if text == "" || isDigit(text[0]) || wordEnd(text) < len(text) || text != strings.ToLower(text) ||
		reserved.has(text) || notAliases.has(text) || niladic.has(text) {
		return enclose(text, `"`)
	}
	return text
}

// Text is the value of a string.
type Text string

// Capture implements participle.Capture.
func (t *Text) Capture(tokens []string) error {
	if *t != "" {
		return givenTwice
	}
	*t = Text(textOf(tokens[0]))
	return nil
}

// Quoted returns the text as a VQL string.
func (t Text) Quoted() string { return enclose(string(t), "'") }

func textOf(token string) string {
	if token != "" && (token[0] == '\'' || token[0] == '"') {
		return unquote(token)
	}
	return token
}

func enclose(text, quote string) string {
	return quote + strings.ReplaceAll(text, quote, quote+quote) + quote
}

// Keyword is one or more keywords in upper case, with a space between them.
type Keyword string

// Capture implements participle.Capture.
func (k *Keyword) Capture(tokens []string) error {
	if *k != "" {
		return givenTwice
	}
	*k = Keyword(strings.ToUpper(strings.Join(tokens, " ")))
	return nil
}

// Flag is TRUE or FALSE, or ON or OFF. As a pointer it is nil when left out.
type Flag bool

// Capture implements participle.Capture.
func (f *Flag) Capture(tokens []string) error {
	*f = Flag(wordSet("TRUE ON").has(tokens[0]))
	return nil
}

// Count is a whole number that is not negative.
type Count int64

// Capture implements participle.Capture.
func (c *Count) Capture(tokens []string) error {
	if *c != 0 {
		return givenTwice
	}
	n, err := strconv.ParseUint(textOf(tokens[0]), 10, 63)
	if err != nil {
		return badValue("this must be a whole number, 0 or more")
	}
	*c = Count(n)
	return nil
}

// Ref names an element of the catalog. Database is empty for the current one.
type Ref struct{ Database, Name Name }

// Parse implements participle.Parseable.
func (r *Ref) Parse(lex *lexer.PeekingLexer) error {
	if lex.Peek().Type != nameToken {
		return participle.NextMatch
	}
	c := cursor{lex: lex}
	r.Name = c.name("a name")
	if c.accept(".") {
		r.Database, r.Name = r.Name, c.name("a name")
	}
	return c.err
}

func (r Ref) String() string {
	if r.Database == "" {
		return r.Name.Quoted()
	}
	return r.Database.Quoted() + "." + r.Name.Quoted()
}

// TypeName is a type as written, in lower case, such as "decimal(12,2)".
type TypeName string

func (c *cursor) typeName() TypeName {
	name := c.take(nameToken, "a type")
	if wordSet("PRECISION VARYING").has(c.peek().Value) {
		name += " " + c.next()
	}
	size := ""
	// A parenthesis may also open the column's attributes.
	if c.peek().Value == "(" && peekSecond(c.lex).Type == numberToken {
		size = c.next() + c.next()
		if c.peek().Value == "," && peekSecond(c.lex).Type == numberToken {
			size += c.next() + c.next()
		}
		c.require(")")
		size += ")"
	}
	if c.accept("WITH", "TIME", "ZONE") {
		name += " with time zone"
	} else {
		c.accept("WITHOUT", "TIME", "ZONE")
	}
	return TypeName(strings.ToLower(name) + size)
}

// Secret is a password or key.
type Secret struct {
	Value Text `parser:"@String"`
	// Encrypted marks a value that only the Denodo server that wrote it can read.
	Encrypted bool `parser:"@'ENCRYPTED'?"`
}

// Option is one entry of a list in parentheses: 'key' = 'value', KEY = value,
// KEY (entries) or a lone word.
type Option struct {
	// Key and Value keep their letter case.
	Key, Value string
	Encrypted  bool
	Nested     Options
}

// Options is a list of options in the order written.
type Options []Option

// Find returns the last option with a key, in any letter case.
func (o Options) Find(key string) (Option, bool) {
	for i := len(o) - 1; i >= 0; i-- {
		if strings.EqualFold(o[i].Key, key) {
			return o[i], true
		}
	}
	return Option{}, false
}

// Parse implements participle.Parseable.
func (o *Option) Parse(lex *lexer.PeekingLexer) error {
	key := lex.Peek()
	if key.Type != nameToken && key.Type != stringToken {
		return participle.NextMatch
	}
	o.Key = textOf(lex.Next().Value)
	assigned := accept(lex, "=")
	switch {
	case key.Type == stringToken && !assigned:
		return expected(lex, `"="`)
	case lex.Peek().Value == "(":
		return o.Nested.parse(lex)
	case !assigned && lex.Peek().Type != stringToken:
		return nil
	case accept(lex, "-"):
		o.Value = "-"
	}
	kind := lex.Peek().Type
	if kind != stringToken && kind != nameToken && kind != numberToken {
		return expected(lex, "a value")
	}
	o.Value += textOf(lex.Next().Value)
	o.Encrypted = accept(lex, "ENCRYPTED")
	return nil
}

func (o *Options) parse(lex *lexer.PeekingLexer) error {
	lex.Next()
	for !accept(lex, ")") {
		kind := lex.Peek().Type
		if kind != nameToken && kind != stringToken {
			return expected(lex, `an option or ")"`)
		}
		var option Option
		if err := option.Parse(lex); err != nil {
			return err
		}
		*o = append(*o, option)
		accept(lex, ",")
	}
	return nil
}

// Ignored is a part in parentheses that has no bearing on loads.
type Ignored struct{}

// Parse implements participle.Parseable.
func (*Ignored) Parse(lex *lexer.PeekingLexer) error {
	return parseEnclosed(lex, func(*lexer.Token) {})
}

// Names holds the names and keywords of a part in parentheses, at any depth.
type Names struct{ All []Name }

// Parse implements participle.Parseable.
func (n *Names) Parse(lex *lexer.PeekingLexer) error {
	return parseEnclosed(lex, func(token *lexer.Token) {
		if token.Type == nameToken {
			n.All = append(n.All, nameOf(token.Value))
		}
	})
}

func parseEnclosed(lex *lexer.PeekingLexer, each func(*lexer.Token)) error {
	if !accept(lex, "(") {
		return participle.NextMatch
	}
	for depth := 1; depth > 0; each(lex.Next()) {
		switch token := lex.Peek(); {
		case token.EOF():
			return expected(lex, `")"`)
		case token.Value == "(":
			depth++
		case token.Value == ")":
			depth--
		}
	}
	return nil
}

// Context is a CONTEXT clause.
type Context struct {
	Moves   []Move    `parser:"'CONTEXT' '(' ( ( 'DATAMOVEMENTPLAN' '=' @@+"`
	Hints   []Ignored `parser:"| 'QUERYPLAN' '=' ( Name | Number | ':' | '.' | @@ )+"`
	Options Options   `parser:"| @@ ) ','? )* ')'"`
}

// Move is one entry of DATAMOVEMENTPLAN. To is nil for OFF.
type Move struct {
	View Ref  `parser:"@@ ':'"`
	To   *Ref `parser:"( 'OFF' | 'JDBC' @@ | '(' ( 'OFF' | 'JDBC' @@ ) ')' )"`
}
