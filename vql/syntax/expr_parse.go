package syntax

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// niladic functions need no parentheses.
const niladic wordSet = "CURRENT_DATE CURRENT_TIMESTAMP LOCALTIMESTAMP"

// exprParser climbs precedence by hand: as struct tags, each level would be a
// node of the tree and a round of reflection for every value.
type exprParser struct{ *lexer.PeekingLexer }

func parseExpr(lex *lexer.PeekingLexer) (Expr, error) {
	if token := lex.Peek(); token.EOF() || token.Value == ")" || token.Value == "," {
		return nil, participle.NextMatch
	}
	return exprParser{lex}.expr()
}

func (p exprParser) accept(words ...string) bool { return accept(p.PeekingLexer, words...) }
func (p exprParser) require(word string) error   { return demand(p.PeekingLexer, word) }

func (p exprParser) expr() (Expr, error) {
	// Long lists of rows are mostly lone constants.
	if next := peekSecond(p.PeekingLexer).Value; (next == "," || next == ")") && p.Peek().Type != symbolToken {
		return p.primary()
	}
	return p.logical("OR", func() (Expr, error) { return p.logical("AND", p.negation) })
}

// before parses an expression and the word that must follow it.
func (p exprParser) before(word string) (Expr, error) {
	e, err := p.expr()
	if err != nil {
		return nil, err
	}
	return e, p.require(word)
}

func (p exprParser) logical(op string, term func() (Expr, error)) (Expr, error) {
	first, err := term()
	if err != nil || !p.accept(op) {
		return first, err
	}
	all := &Logical{Op: op, Terms: []Expr{first}}
	for more := true; more; more = p.accept(op) {
		next, err := term()
		if err != nil {
			return nil, err
		}
		all.Terms = append(all.Terms, next)
	}
	return all, nil
}

func (p exprParser) negation() (Expr, error) {
	negated := false
	for p.accept("NOT") {
		negated = !negated
	}
	e, err := p.comparison()
	return negate(e, negated), err
}

func negate(e Expr, negated bool) Expr {
	if negated {
		return &Unary{Op: "NOT", Operand: e}
	}
	return e
}

func (p exprParser) comparison() (Expr, error) {
	left, err := p.binary(0)
	if err != nil {
		return nil, err
	}
	switch op := p.Peek().Value; op {
	case "=", "<>", "!=", "<", "<=", ">", ">=":
		p.Next()
		right, err := p.binary(0)
		return &Binary{Op: strings.Replace(op, "!=", "<>", 1), Left: left, Right: right}, err
	}
	if p.accept("IS") {
		negated := p.accept("NOT")
		e, err := p.is(left)
		return negate(e, negated), err
	}
	negated := p.accept("NOT")
	switch {
	case p.accept("IN"):
		left, err = p.in(left)
	case p.accept("BETWEEN"):
		left, err = p.between(left)
	case p.accept("LIKE"):
		left, err = p.like(left)
	case negated:
		err = expected(p.PeekingLexer, "IN, BETWEEN or LIKE")
	}
	return negate(left, negated), err
}

func (p exprParser) is(operand Expr) (Expr, error) {
	if wordSet("NULL TRUE FALSE").has(p.Peek().Value) {
		return &Unary{Op: "IS " + strings.ToUpper(p.Next().Value), Operand: operand}, nil
	}
	if !p.accept("DISTINCT", "FROM") {
		return nil, expected(p.PeekingLexer, "NULL, TRUE, FALSE or DISTINCT FROM")
	}
	right, err := p.binary(0)
	return &Binary{Op: "IS DISTINCT FROM", Left: operand, Right: right}, err
}

func (p exprParser) in(operand Expr) (_ Expr, err error) {
	in := &In{Operand: operand}
	if p.Peek().Type == subqueryToken {
		in.Query, err = p.subquery()
	} else {
		in.List, err = p.list()
	}
	return in, err
}

func (p exprParser) between(operand Expr) (Expr, error) {
	low, err := p.binary(0)
	if err != nil {
		return nil, err
	}
	if err := p.require("AND"); err != nil {
		return nil, err
	}
	high, err := p.binary(0)
	return &Between{Operand: operand, Low: low, High: high}, err
}

func (p exprParser) like(operand Expr) (_ Expr, err error) {
	like := &Like{Operand: operand}
	like.Pattern, err = p.binary(0)
	if err == nil && p.accept("ESCAPE") {
		like.Escape, err = p.primary()
	}
	return like, err
}

// levels holds the operators from the loosest to the tightest.
var levels = [...]wordSet{"||", "+ -", "* / %"}

func (p exprParser) binary(level int) (Expr, error) {
	if level == len(levels) {
		return p.signed()
	}
	left, err := p.binary(level + 1)
	for n := 0; err == nil && levels[level].has(p.Peek().Value); n++ {
		if n == MaxChain {
			return nil, p.tooLong()
		}
		next := &Binary{Op: p.Next().Value, Left: left}
		next.Right, err = p.binary(level + 1)
		left = next
	}
	return left, err
}

func (p exprParser) tooLong() error {
	return &refusal{at: p.Peek().Pos, message: fmt.Sprintf("the expression has more than %d operators in a row; split it", MaxChain)}
}

func (p exprParser) signed() (Expr, error) {
	negative := false
	for p.Peek().Value == "-" || p.Peek().Value == "+" {
		negative = negative != (p.Next().Value == "-")
	}
	if negative && p.Peek().Type == numberToken && peekSecond(p.PeekingLexer).Value != "::" {
		return &Literal{Kind: Number, Value: "-" + p.Next().Value}, nil
	}
	e, err := p.primary()
	for n := 0; err == nil && p.accept("::"); n++ {
		if n == MaxChain {
			return nil, p.tooLong()
		}
		cast := &Cast{Operand: e}
		e, err = cast, cast.Type.Parse(p.PeekingLexer)
	}
	if negative {
		e = &Unary{Op: "-", Operand: e}
	}
	return e, err
}

func (p exprParser) primary() (Expr, error) {
	switch token := p.Peek(); {
	case token.Type == numberToken:
		return p.number()
	case token.Type == stringToken:
		return &Literal{Kind: String, Value: unquote(p.Next().Value)}, nil
	case token.Type == subqueryToken:
		query, err := p.subquery()
		return &Subquery{Query: query}, err
	case p.accept("("):
		return p.before(")")
	case p.accept("NULL"):
		return &Literal{}, nil
	case p.accept("TRUE"), p.accept("FALSE"):
		return &Literal{Kind: Boolean, Value: strings.ToLower(token.Value)}, nil
	case p.accept("CASE"):
		return p.caseOf()
	case token.Type != nameToken, reserved.has(token.Value):
		return nil, expected(p.PeekingLexer, "a value or a column")
	}
	return p.named()
}

// number refuses 0x1F and 1_000, which would read as a number and an alias.
func (p exprParser) number() (Expr, error) {
	token := p.Next()
	if next := p.Peek(); next.Type == nameToken && next.Pos.Offset == token.Pos.Offset+len(token.Value) {
		return nil, &refusal{at: token.Pos, message: "syntax error: this is not a number; a name that starts with a digit goes in double quotes"}
	}
	return &Literal{Kind: Number, Value: token.Value}, nil
}

func (p exprParser) named() (Expr, error) {
	token := p.Next()
	name := nameOf(token.Value)
	switch next := p.Peek(); {
	case next.Type == subqueryToken && strings.EqualFold(token.Value, "EXISTS"):
		query, err := p.subquery()
		return &Subquery{Query: query, Exists: true}, err
	case p.accept("("):
		return p.call(name)
	case niladic.has(token.Value):
		return &Call{Name: name}, nil
	case next.Type == stringToken && strings.EqualFold(token.Value, "INTERVAL"):
		return nil, unsupported(token.Pos, "intervals; use ADDDAY, ADDMONTH and the like")
	case next.Type == stringToken && wordSet("DATE TIME TIMESTAMP TIMESTAMPTZ").has(token.Value):
		operand, err := p.primary()
		return &Cast{Operand: operand, Type: TypeName(name)}, err
	case name == "timestamp" && p.accept("WITH", "TIME", "ZONE"):
		if p.Peek().Type != stringToken {
			return nil, expected(p.PeekingLexer, "a string in single quotes")
		}
		operand, err := p.primary()
		return &Cast{Operand: operand, Type: "timestamptz"}, err
	}
	column := &ColumnRef{Name: name}
	// In database.view.column, the view's name is enough.
	for parts := 1; parts < 3 && p.accept("."); parts++ {
		if p.Peek().Type != nameToken {
			return nil, expected(p.PeekingLexer, "a column's name")
		}
		column.Table, column.Name = column.Name, nameOf(p.Next().Value)
	}
	return column, nil
}

func (p exprParser) subquery() (*Query, error) {
	start := p.Next().Pos
	query, err := parserOf[Query]().ParseFromLexer(p.PeekingLexer, participle.AllowTrailing(true))
	if err != nil {
		return nil, err
	}
	return query, cmp.Or(p.require(")"), query.check(start))
}

// list parses one or more expressions in parentheses.
func (p exprParser) list() ([]Expr, error) {
	if err := p.require("("); err != nil {
		return nil, err
	}
	return p.restOfList(nil)
}

func (p exprParser) restOfList(list []Expr) ([]Expr, error) {
	for len(list) == 0 || p.accept(",") {
		e, err := p.expr()
		if err != nil {
			return nil, err
		}
		list = append(list, e)
	}
	if !p.accept(")") {
		return nil, expected(p.PeekingLexer, `"," or ")"`)
	}
	return list, nil
}

func (p exprParser) caseOf() (_ Expr, err error) {
	c := &Case{}
	if !p.accept("WHEN") {
		c.Operand, err = p.before("WHEN")
		if err != nil {
			return nil, err
		}
	}
	for more := true; more; more = p.accept("WHEN") {
		var branch When
		branch.When, err = p.before("THEN")
		if err != nil {
			return nil, err
		}
		branch.Then, err = p.expr()
		if err != nil {
			return nil, err
		}
		c.Whens = append(c.Whens, branch)
	}
	if p.accept("ELSE") {
		c.Else, err = p.before("END")
	} else if !p.accept("END") {
		err = expected(p.PeekingLexer, "WHEN, ELSE or END")
	}
	return c, err
}
