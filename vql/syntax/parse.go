// Package syntax splits VQL scripts into statements and parses them.
//
// A statement's first words pick its participle grammar, which is built on
// first use. The grammars never backtrack, so parsing takes linear time.
package syntax

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// Parse parses text that holds exactly one statement.
func Parse(text string) (Statement, error) {
	raw, err := single(text)
	if err != nil {
		return nil, err
	}
	return raw.Parse()
}

// ParseQuery parses a SELECT, with its CONTEXT if it has one.
func ParseQuery(text string) (*Select, error) { return parseAs[Select](text) }

// ParseCondition parses an expression, such as Expr.String returns.
func ParseCondition(text string) (Expr, error) {
	parsed, err := parseAs[condition](text)
	if err != nil {
		return nil, err
	}
	return parsed.Expr, nil
}

type condition struct {
	statement
	Expr Expr `parser:"@@"`
}

func parseAs[T any, P statementOf[T]](text string) (P, error) {
	raw, err := single(text)
	if err != nil {
		return nil, err
	}
	parsed, err := raw.parseBy(ruleOf[T, P]())
	if err != nil {
		return nil, err
	}
	return parsed.(P), nil
}

func single(text string) (Raw, error) {
	s := splitter{pending: text, failure: io.EOF, pos: Position{Line: 1, Column: 1}}
	raw, err := s.next()
	if errors.Is(err, io.EOF) {
		return raw, &Error{Pos: s.pos, Message: "there is no statement"}
	} else if err != nil {
		return raw, err
	}
	if second, err := s.next(); err == nil {
		return raw, second.errorAt(0, "only one statement may stand here")
	}
	return raw, nil
}

// Parse returns a pointer to one of the package's statements, or an *Error.
func (r Raw) Parse() (Statement, error) {
	parsed, err := r.parse()
	if _, skipped := parsed.(*Skipped); err == nil && !skipped {
		return parsed, nil
	}
	if restriction := r.restriction(); restriction != nil {
		return restriction, nil
	}
	return parsed, err
}

func (r Raw) parse() (Statement, error) {
	head := headOf(r.Text)
	if strings.HasPrefix(r.Text, "(") {
		head = []string{"SELECT"}
	}
	for n := len(head); n > 0; n-- {
		if parse, ok := kinds()[strings.Join(head[:n], " ")]; ok {
			return parse.of(r)
		}
	}
	return nil, r.unknownKind(head)
}

func (r Raw) parseBy(rule rule) (Statement, error) {
	tokens, err := r.tokens()
	if err != nil {
		return nil, err
	}
	parsed, err := rule.parse(tokens)
	if err != nil {
		return nil, r.explain(err, rule, tokens)
	}
	query, context := queryOf(parsed)
	if err := cmp.Or(checkClauses(tokens), query.check(Position{})); err != nil {
		return nil, r.explain(err, rule, tokens)
	}
	if locale, found := context.Options.Find("i18n"); found && query != nil {
		query.Locale = strings.ToLower(locale.Value)
	}
	if unfinished, ok := parsed.(finisher); ok {
		return unfinished.finish(r)
	}
	return parsed, nil
}

// A finisher checks what a grammar cannot say, such as a clause that is needed
// but may stand anywhere. It may return another statement in its own place.
type finisher interface {
	finish(Raw) (Statement, error)
}

// tokens gives positions as offsets in Text only; errors work out the rest.
func (r Raw) tokens() ([]lexer.Token, error) {
	tokens := make([]lexer.Token, 0, len(r.Text)/6+4)
	var open nesting
	for s := scan(r.Text, 0); ; s = scan(r.Text, s.end) {
		word := r.Text[s.start:s.end]
		tokens = append(tokens, lexer.Token{Type: s.kind, Value: word, Pos: Position{Offset: s.start}})
		if problem := tokenProblem(s.kind, word); problem != "" {
			return nil, r.errorAt(s.start, problem)
		}
		open.follow(tokens)
		if len(open.parens)+len(open.cases) > MaxNesting {
			const tooDeep = "the statement nests more than %d levels deep; move inner parts into views"
			return nil, r.errorAt(s.start, fmt.Sprintf(tooDeep, MaxNesting))
		}
		if s.kind == lexer.EOF {
			return tokens, nil
		}
	}
}

func tokenProblem(kind lexer.TokenType, word string) string {
	switch {
	case kind == unclosedToken && word[0] == '/':
		return "syntax error: this comment is never closed; end it with */"
	case kind == unclosedToken:
		return "syntax error: this quote is never closed; a quote inside quotes is written twice"
	case kind == placeholderToken:
		return word + " has no value; give the export's properties file with --properties"
	case kind == parameterToken:
		return "this parameter has no value; parameters work in prepared statements only"
	case !utf8.ValidString(word):
		return "these bytes are not UTF-8; save the script as UTF-8"
	case word == `""`:
		return "a name cannot be empty; text goes in single quotes"
	case kind == nameToken && strings.Contains(word, "\x00"):
		return "a name cannot hold a NUL character"
	}
	return ""
}

// nesting marks the parentheses that open a query. The grammar could not tell
// them from those around joins or values without looking far ahead.
type nesting struct {
	parens []int // the open ones, as indexes of tokens
	closed int   // the one that was closed last
	cases  []int // for each open CASE, the parentheses around it
}

func (n *nesting) follow(tokens []lexer.Token) {
	last := len(tokens) - 1
	word := tokens[last].Value
	if len(n.parens) > 0 {
		inner := n.parens[len(n.parens)-1]
		opensWithQuery := tokens[last-1].Value == ")" && n.closed == inner+1 && tokens[n.closed].Type == subqueryToken
		if last == inner+1 && wordSet("SELECT WITH").has(word) ||
			opensWithQuery && wordSet(") UNION SQL EXTENDED INTERSECT EXCEPT MINUS ORDER LIMIT OFFSET FETCH").has(word) {
			tokens[inner].Type = subqueryToken
		}
	}
	switch {
	case word == "(":
		n.parens = append(n.parens, last)
	case word == ")" && len(n.parens) > 0:
		n.closed, n.parens = n.parens[len(n.parens)-1], n.parens[:len(n.parens)-1]
	case !wordSet("CASE END").has(word), last > 0 && wordSet(". :: AS").has(tokens[last-1].Value):
		// After those, CASE and END are names.
	case strings.EqualFold(word, "CASE"):
		n.cases = append(n.cases, len(n.parens))
	case len(n.cases) > 0 && n.cases[len(n.cases)-1] == len(n.parens):
		n.cases = n.cases[:len(n.cases)-1]
	}
}

// rule is the grammar of one kind of statement.
type rule struct {
	parse   func([]lexer.Token) (Statement, error)
	grammar func() string
}

type statementOf[T any] interface {
	*T
	Statement
}

func ruleOf[T any, P statementOf[T]]() rule {
	return rule{
		grammar: func() string { return parserOf[T]().String() },
		parse: func(tokens []lexer.Token) (Statement, error) {
			lex, err := lexer.Upgrade(&replay{tokens})
			if err != nil {
				return nil, err
			}
			parsed, err := parserOf[T]().ParseFromLexer(lex)
			return P(parsed), err
		},
	}
}

var parsers sync.Map

func parserOf[T any]() *participle.Parser[T] {
	key := reflect.TypeFor[T]()
	parser, ok := parsers.Load(key)
	if !ok {
		parser, _ = parsers.LoadOrStore(key, participle.MustBuild[T](
			participle.Lexer(definition{}), participle.CaseInsensitive("Name"), participle.UseLookahead(0),
			participle.ParseTypeWith(parseExpr)))
	}
	return parser.(*participle.Parser[T])
}

// definition names the token types for participle.
type definition struct{}

func (definition) Symbols() map[string]lexer.TokenType {
	return map[string]lexer.TokenType{
		"EOF": lexer.EOF, "Name": nameToken, "String": stringToken, "Number": numberToken, "Subquery": subqueryToken,
	}
}

// Lex is never called, since the parsers are given tokens.
func (definition) Lex(string, io.Reader) (lexer.Lexer, error) { return nil, errors.ErrUnsupported }

// replay hands out tokens up to and including the end.
type replay struct{ tokens []lexer.Token }

func (r *replay) Next() (lexer.Token, error) {
	token := r.tokens[0]
	r.tokens = r.tokens[1:]
	return token, nil
}
