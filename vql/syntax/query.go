package syntax

import (
	"strings"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// reserved words are names only in quotes, or after a dot or AS.
const reserved wordSet = "SELECT FROM WHERE GROUP HAVING ORDER UNION INTERSECT EXCEPT MINUS JOIN ON USING AS AND OR NOT " +
	"IS IN LIKE BETWEEN CASE WHEN THEN ELSE END NULL TRUE FALSE DISTINCT CONTEXT LIMIT OFFSET FETCH WITH INNER CROSS"

// notAliases may be columns, but need AS to be an alias.
const notAliases wordSet = "LEFT RIGHT FULL OUTER NATURAL HASH NESTED MERGE ORDERED REVERSEORDER ANY SQL EXTENDED ALL TRACE"

// Select is a query as a statement. CALL p(...) parses as SELECT * FROM p(...).
type Select struct {
	statement
	Query   *Query  `parser:"@@"`
	Context Context `parser:"@@? 'TRACE'?"`
}

type call struct {
	statement
	Procedure Ref     `parser:"'CALL' @@"`
	Args      []Expr  `parser:"'(' ( @@ ( ',' @@ )* )? ')'"`
	Context   Context `parser:"@@?"`
}

func (c *call) finish(Raw) (Statement, error) {
	query := SelectAll(c.Procedure)
	table := &query.First.Block.From[0].First
	table.Call, table.Args = true, c.Args
	return &Select{Query: query, Context: c.Context}, nil
}

// SelectAll returns SELECT * FROM view.
func SelectAll(view Ref) *Query {
	return &Query{First: Term{Block: &Block{Items: []Item{{Star: &Star{}}}, From: []Joined{{First: Table{View: &view}}}}}}
}

// Query is one or more blocks, with an order and a limit on the whole.
type Query struct {
	With    []Common       `parser:"( 'WITH' @@ ( ',' @@ )* )?"`
	First   Term           `parser:"@@"`
	Rest    []SetOperation `parser:"@@*"`
	OrderBy []Order        `parser:"( 'ORDER' 'BY' @@ ( ',' @@ )* )?"`
	Offset  Count          `parser:"( 'OFFSET' ( @(Number | String) | 'NULL' ) ( 'ROW' | 'ROWS' )? | 'LIMIT'"`
	Limit   *Count         `parser:"(@(Number | String) | 'ALL' | 'NULL') | 'FETCH' ('FIRST' | 'NEXT') @Number ('ROW' | 'ROWS') 'ONLY' )*"`
	// Locale is the 'i18n' in the CONTEXT of the statement that this is the whole query of.
	Locale string
}

// Common is a query that WITH names.
type Common struct {
	Name    Name   `parser:"@Name"`
	Columns []Name `parser:"( '(' @Name ( ',' @Name )* ')' )?"`
	Query   *Query `parser:"'AS' '(' @@ ')'"`
}

// Term is a block, or a query in parentheses.
type Term struct {
	Block  *Block `parser:"@@"`
	Nested *Query `parser:"| '(' @@ ')'"`
}

// SetOperation combines a term with those before it.
type SetOperation struct {
	// Extended matches columns by name rather than by position.
	Extended bool `parser:"( 'SQL' | @'EXTENDED' )?"`
	// Op is UNION, INTERSECT, EXCEPT or MINUS.
	Op   Keyword `parser:"@('UNION' | 'INTERSECT' | 'EXCEPT' | 'MINUS')"`
	All  bool    `parser:"( @'ALL' | 'DISTINCT' )?"`
	Term Term    `parser:"@@"`
}

// Block is one SELECT ... FROM ... WHERE ... GROUP BY ... HAVING.
type Block struct {
	Distinct bool     `parser:"'SELECT' ( @'DISTINCT' | 'ALL' )?"`
	Items    []Item   `parser:"@@ ( ',' @@ )*"`
	From     []Joined `parser:"( 'FROM' @@ ( ',' @@ )* )?"`
	Where    Expr     `parser:"( 'WHERE' @@ )?"`
	GroupBy  []Expr   `parser:"( 'GROUP' 'BY' @@ ( ',' @@ )* )?"`
	Having   Expr     `parser:"( 'HAVING' @@ )?"`
}

// Item is a star or an expression in a select list.
type Item struct {
	Star  *Star `parser:"@@"`
	Expr  Expr  `parser:"| @@"`
	Alias Alias `parser:"@@?"`
}

// Star is * or table.*.
type Star struct{ Table Name }

// Parse implements participle.Parseable.
func (s *Star) Parse(lex *lexer.PeekingLexer) error {
	start := lex.MakeCheckpoint()
	for lex.Peek().Type == nameToken && peekSecond(lex).Value == "." {
		s.Table = nameOf(lex.Next().Value)
		lex.Next()
	}
	if accept(lex, "*") {
		return nil
	}
	lex.LoadCheckpoint(start)
	return participle.NextMatch
}

// Alias is the name that a query gives a column or a table.
type Alias Name

// Parse implements participle.Parseable.
func (a *Alias) Parse(lex *lexer.PeekingLexer) error {
	explicit := accept(lex, "AS")
	switch token := lex.Peek(); {
	case explicit && token.Type != nameToken:
		return expected(lex, "a name")
	case !explicit && (token.Type != nameToken || reserved.has(token.Value) || notAliases.has(token.Value)):
		return participle.NextMatch
	case !explicit && strings.EqualFold(token.Value, "FORM") && peekSecond(lex).Type == nameToken && !reserved.has(peekSecond(lex).Value):
		return expected(lex, "FROM")
	}
	*a = Alias(nameOf(lex.Next().Value))
	return nil
}

// Joined is a table and what is joined to it, from left to right.
type Joined struct {
	First Table  `parser:"@@"`
	Joins []Join `parser:"@@*"`
}

// Table is a subquery, a join in parentheses, a view or a procedure's call.
type Table struct {
	Query  *Query  `parser:"( Subquery @@ ')'"`
	Nested *Joined `parser:"| '(' @@ ')'"`
	View   *Ref    `parser:"| (?! 'WHERE' | 'SELECT' | 'JOIN' | 'ON' | 'ORDER' | 'GROUP' | 'LIMIT') @@"`
	Call   bool    `parser:"( @'('"`
	Args   []Expr  `parser:"( @@ ( ',' @@ )* )? ')' )? )"`
	Alias  Alias   `parser:"@@?"`
}

// Join is one join. Denodo's hints on its method and order are dropped.
type Join struct {
	Natural bool `parser:"( 'HASH' | 'NESTED' ( 'PARALLEL' Number? )? | 'MERGE' | 'ANY' | 'ORDERED' | 'REVERSEORDER' | @'NATURAL'"`
	// Kind is INNER, LEFT, RIGHT, FULL, CROSS or empty, which is INNER.
	Kind  Keyword `parser:"| @('INNER' | 'LEFT' | 'RIGHT' | 'FULL' | 'CROSS') 'OUTER'? )*"`
	Table Table   `parser:"'JOIN' @@"`
	On    Expr    `parser:"( (?! 'ON' 'DUPLICATE' 'KEY') 'ON' @@"`
	Using []Name  `parser:"| (?! 'USING' 'PARAMETERS') 'USING' '(' @Name ( ',' @Name )* ')' )?"`
}

// Order is one key of ORDER BY.
type Order struct {
	Expr       Expr `parser:"@@"`
	Descending bool `parser:"( 'ASC' | @'DESC' )?"`
	// Nulls is FIRST, LAST or empty.
	Nulls Keyword `parser:"( 'NULLS' @('FIRST' | 'LAST') )?"`
}
