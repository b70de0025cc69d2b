package syntax

import "strings"

// call parses what follows a function's opening parenthesis.
func (p exprParser) call(name Name) (_ Expr, err error) {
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
		err = p.arguments(call)
	}
	if over := p.Peek().Pos; err == nil && p.accept("OVER", "(") {
		err = unsupported(over, "window functions (OVER); put that part in a wrapper's SQLSENTENCE")
	}
	return call, err
}

func (p exprParser) arguments(call *Call) error {
	first, err := p.expr()
	if err != nil {
		return err
	}
	call.Args = []Expr{first}
	// SQL's SUBSTRING(s FROM a FOR n) counts from 1, as SUBSTR does.
	if call.Name == "substring" || call.Name == "substr" {
		for _, word := range []string{"FROM", "FOR"} {
			if !p.accept(word) {
				break
			}
			next, err := p.expr()
			if err != nil {
				return err
			}
			call.Name, call.Args = "substr", append(call.Args, next)
		}
	}
	call.Args, err = p.restOfList(call.Args)
	return err
}

func (p exprParser) cast() (_ Expr, err error) {
	cast := &Cast{}
	if p.Peek().Type == stringToken && peekSecond(p.PeekingLexer).Value == "," {
		cast.Type, cast.VQL = TypeName(strings.ToLower(unquote(p.Next().Value))), true
		p.Next()
		cast.Operand, err = p.before(")")
		return cast, err
	}
	cast.Operand, err = p.before("AS")
	if err != nil {
		return nil, err
	}
	if err := cast.Type.Parse(p.PeekingLexer); err != nil {
		return nil, err
	}
	return cast, p.require(")")
}

func (p exprParser) extract() (Expr, error) {
	if !wordSet("YEAR QUARTER MONTH DAY HOUR MINUTE SECOND").has(p.Peek().Value) {
		return nil, expected(p.PeekingLexer, "YEAR, QUARTER, MONTH, DAY, HOUR, MINUTE or SECOND")
	}
	name := "get" + nameOf(p.Next().Value)
	if err := p.require("FROM"); err != nil {
		return nil, err
	}
	operand, err := p.before(")")
	return &Call{Name: name, Args: []Expr{operand}}, err
}

func (p exprParser) position() (Expr, error) {
	sought, err := p.binary(0)
	if err != nil {
		return nil, err
	}
	if !p.accept(",") {
		if err := p.require("IN"); err != nil {
			return nil, err
		}
	}
	text, err := p.before(")")
	return &Call{Name: "position", Args: []Expr{sought, text}}, err
}

// trim parses TRIM([LEADING|TRAILING|BOTH] [characters] FROM text) and TRIM(text).
func (p exprParser) trim() (_ Expr, err error) {
	call := &Call{Name: "trim"}
	switch {
	case p.accept("LEADING"):
		call.Name = "ltrim"
	case p.accept("TRAILING"):
		call.Name = "rtrim"
	default:
		p.accept("BOTH")
	}
	p.accept("FROM")
	first, err := p.expr()
	if err != nil {
		return nil, err
	}
	if !p.accept("FROM") {
		call.Args, err = p.restOfList([]Expr{first})
		return call, err
	}
	text, err := p.before(")")
	call.Args = []Expr{text, first}
	return call, err
}
