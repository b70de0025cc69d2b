package syntax

import (
	"fmt"
	"strings"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// niladic functions need no parentheses.
const niladic wordSet = "CURRENT_DATE CURRENT_TIMESTAMP LOCALTIMESTAMP"

// exprParser climbs precedence by hand: as struct tags, each level would be a
// node of the tree and a round of reflection for every value.
type exprParser struct{ cursor }

func parseExpr(lex *lexer.PeekingLexer) (Expr, error) {
	token := lex.Peek()
	if token.EOF() || token.Value == ")" || token.Value == "," {
		return nil, participle.NextMatch
	}
	p := exprParser{cursor{lex: lex}}
	e := p.expr()
	return e, p.err
}

func (p *exprParser) expr() Expr {
	// Long lists of rows are mostly lone constants.
	second := peekSecond(p.lex).Value
	if (second == "," || second == ")") && p.peek().Type != symbolToken {
		return p.primary()
	}
	return p.logical("OR", func() Expr { return p.logical("AND", p.negation) })
}

// before parses an expression and the word that must follow it.
func (p *exprParser) before(word string) Expr {
	e := p.expr()
	p.require(word)
	return e
}

func (p *exprParser) logical(op string, term func() Expr) Expr {
	first := term()
	if !p.accept(op) {
		return first
	}
	all := &Logical{Op: op, Terms: []Expr{first, term()}}
	for p.accept(op) {
		all.Terms = append(all.Terms, term())
	}
	return all
}

func (p *exprParser) negation() Expr {
	negated := false
	for p.accept("NOT") {
		negated = !negated
	}
	return negate(p.comparison(), negated)
}

func negate(e Expr, negated bool) Expr {
	if negated {
		return &Unary{Op: "NOT", Operand: e}
	}
	return e
}

func (p *exprParser) comparison() Expr {
	left := p.binary(0)
	switch p.peek().Value {
	case "=", "<>", "!=", "<", "<=", ">", ">=":
		op := strings.Replace(p.next(), "!=", "<>", 1)
		return &Binary{Op: op, Left: left, Right: p.binary(0)}
	}
	if p.accept("IS") {
		negated := p.accept("NOT")
		return negate(p.is(left), negated)
	}
	negated := p.accept("NOT")
	switch {
	case p.accept("IN"):
		left = p.in(left)
	case p.accept("BETWEEN"):
		low := p.binary(0)
		p.require("AND")
		left = &Between{Operand: left, Low: low, High: p.binary(0)}
	case p.accept("LIKE"):
		like := &Like{Operand: left, Pattern: p.binary(0)}
		if p.accept("ESCAPE") {
			like.Escape = p.primary()
		}
		left = like
	case negated:
		p.expected("IN, BETWEEN or LIKE")
	}
	return negate(left, negated)
}

func (p *exprParser) is(operand Expr) Expr {
	if wordSet("NULL TRUE FALSE").has(p.peek().Value) {
		return &Unary{Op: "IS " + strings.ToUpper(p.next()), Operand: operand}
	}
	if !p.accept("DISTINCT", "FROM") {
		p.expected("NULL, TRUE, FALSE or DISTINCT FROM")
	}
	return &Binary{Op: "IS DISTINCT FROM", Left: operand, Right: p.binary(0)}
}

func (p *exprParser) in(operand Expr) Expr {
	if p.peek().Type == subqueryToken {
		return &In{Operand: operand, Query: p.subquery()}
	}
	return &In{Operand: operand, List: p.list()}
}

// levels holds the operators from the loosest to the tightest.
var levels = [...]wordSet{"||", "+ -", "* / %"}

func (p *exprParser) binary(level int) Expr {
	if level == len(levels) {
		return p.signed()
	}
	left := p.binary(level + 1)
	for n := 0; levels[level].has(p.peek().Value); n++ {
		p.limitChain(n)
		left = &Binary{Op: p.next(), Left: left, Right: p.binary(level + 1)}
	}
	return left
}

func (p *exprParser) limitChain(operators int) {
	if operators == MaxChain {
		p.fail(&refusal{at: p.peek().Pos, message: fmt.Sprintf("the expression has more than %d operators in a row; split it", MaxChain)})
	}
}

func (p *exprParser) signed() Expr {
	negative := false
	for p.peek().Value == "-" || p.peek().Value == "+" {
		negative = negative != (p.next() == "-")
	}
	if negative && p.peek().Type == numberToken && peekSecond(p.lex).Value != "::" {
		return &Literal{Kind: Number, Value: "-" + p.next()}
	}
	e := p.primary()
	for n := 0; p.accept("::"); n++ {
		p.limitChain(n)
		e = &Cast{Operand: e, Type: p.typeName()}
	}
	if negative {
		return &Unary{Op: "-", Operand: e}
	}
	return e
}

func (p *exprParser) primary() Expr {
	token := p.peek()
	switch {
	case token.Type == numberToken:
		return p.number()
	case token.Type == stringToken:
		return &Literal{Kind: String, Value: p.text()}
	case token.Type == subqueryToken:
		return &Subquery{Query: p.subquery()}
	case p.accept("("):
		return p.before(")")
	case p.accept("NULL"):
		return &Literal{}
	case p.accept("TRUE"), p.accept("FALSE"):
		return &Literal{Kind: Boolean, Value: strings.ToLower(token.Value)}
	case p.accept("CASE"):
		return p.caseOf()
	case token.Type != nameToken, reserved.has(token.Value):
		p.expected("a value or a column")
		return nil
	}
	return p.named()
}

// number refuses 0x1F and 1_000, which would read as a number and an alias.
func (p *exprParser) number() Expr {
	start := p.peek().Pos
	digits := p.next()
	if p.peek().Type == nameToken && p.peek().Pos.Offset == start.Offset+len(digits) {
		p.fail(&refusal{at: start, message: "syntax error: this is not a number; a name that starts with a digit goes in double quotes"})
	}
	return &Literal{Kind: Number, Value: digits}
}

func (p *exprParser) named() Expr {
	start := p.peek().Pos
	word := p.next()
	name, following := nameOf(word), p.peek().Type
	switch {
	case following == subqueryToken && strings.EqualFold(word, "EXISTS"):
		return &Subquery{Query: p.subquery(), Exists: true}
	case p.accept("("):
		return p.call(name)
	case niladic.has(word):
		return &Call{Name: name}
	case following == stringToken && strings.EqualFold(word, "INTERVAL"):
		p.fail(unsupported(start, "intervals; use ADDDAY, ADDMONTH and the like"))
	case following == stringToken && wordSet("DATE TIME TIMESTAMP TIMESTAMPTZ").has(word):
		return &Cast{Operand: p.primary(), Type: TypeName(name)}
	case name == "timestamp" && p.accept("WITH", "TIME", "ZONE"):
		return &Cast{Operand: &Literal{Kind: String, Value: p.text()}, Type: "timestamptz"}
	}
	column := &ColumnRef{Name: name}
	// In database.view.column, the view's name is enough.
	for parts := 1; parts < 3 && p.accept("."); parts++ {
		column.Table, column.Name = column.Name, p.name("a column's name")
	}
	return column
}

func (p *exprParser) subquery() *Query {
	start := p.lex.Next().Pos
	query, err := parserOf[Query]().ParseFromLexer(p.lex, participle.AllowTrailing(true))
	p.fail(err)
	p.require(")")
	if p.err == nil {
		p.fail(query.check(start))
	}
	return query
}

// list parses one or more expressions in parentheses.
func (p *exprParser) list() []Expr {
	p.require("(")
	return p.restOfList(p.expr())
}

func (p *exprParser) restOfList(list ...Expr) []Expr {
	for p.accept(",") {
		list = append(list, p.expr())
	}
	if !p.accept(")") {
		p.expected(`"," or ")"`)
	}
	return list
}

func (p *exprParser) caseOf() Expr {
	c := &Case{}
	if !p.accept("WHEN") {
		c.Operand = p.before("WHEN")
	}
	for more := true; more; more = p.accept("WHEN") {
		c.Whens = append(c.Whens, When{When: p.before("THEN"), Then: p.expr()})
	}
	if p.accept("ELSE") {
		c.Else = p.before("END")
	} else if !p.accept("END") {
		p.expected("WHEN, ELSE or END")
	}
	return c
}

// call parses what follows a function's opening parenthesis.
func (p *exprParser) call(name Name) Expr {
	call := &Call{Name: name}
	switch {
	case name == "cast":
		return p.cast()
	case name == "extract":
		return p.extract()
	case name == "trim":
		return p.trim()
	case name == "position":
		return p.position()
	case p.accept(")"), name == "count" && p.accept("*", ")"):
	default:
		call.Distinct = !p.accept("ALL") && p.accept("DISTINCT")
		p.arguments(call)
	}
	over := p.peek().Pos
	if p.accept("OVER", "(") {
		p.fail(unsupported(over, "window functions (OVER); put that part in a wrapper's SQLSENTENCE"))
	}
	return call
}

func (p *exprParser) arguments(call *Call) {
	args := []Expr{p.expr()}
	// SQL's SUBSTRING(s FROM a FOR n) counts from 1, as SUBSTR does.
	if (call.Name == "substring" || call.Name == "substr") && p.accept("FROM") {
		call.Name = "substr"
		args = append(args, p.expr())
		if p.accept("FOR") {
			args = append(args, p.expr())
		}
	}
	call.Args = p.restOfList(args...)
}

func (p *exprParser) cast() Expr {
	if p.peek().Type == stringToken && peekSecond(p.lex).Value == "," {
		typeName := TypeName(strings.ToLower(p.text()))
		p.require(",")
		return &Cast{Type: typeName, VQL: true, Operand: p.before(")")}
	}
	cast := &Cast{Operand: p.before("AS"), Type: p.typeName()}
	p.require(")")
	return cast
}

func (p *exprParser) extract() Expr {
	if !wordSet("YEAR QUARTER MONTH DAY HOUR MINUTE SECOND").has(p.peek().Value) {
		p.expected("YEAR, QUARTER, MONTH, DAY, HOUR, MINUTE or SECOND")
	}
	name := "get" + nameOf(p.next())
	p.require("FROM")
	return &Call{Name: name, Args: []Expr{p.before(")")}}
}

func (p *exprParser) position() Expr {
	sought := p.binary(0)
	if !p.accept(",") {
		p.require("IN")
	}
	return &Call{Name: "position", Args: []Expr{sought, p.before(")")}}
}

// trim parses TRIM([LEADING|TRAILING|BOTH] [characters] FROM text) and TRIM(text).
func (p *exprParser) trim() Expr {
	name := Name("trim")
	switch {
	case p.accept("LEADING"):
		name = "ltrim"
	case p.accept("TRAILING"):
		name = "rtrim"
	default:
		p.accept("BOTH")
	}
	p.accept("FROM")
	first := p.expr()
	if p.accept("FROM") {
		return &Call{Name: name, Args: []Expr{p.before(")"), first}}
	}
	return &Call{Name: name, Args: p.restOfList(first)}
}
