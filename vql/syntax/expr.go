package syntax

import "strings"

// Expr is a pointer to one of the structs in this file. String returns VQL
// that parses to the same expression.
type Expr interface {
	String() string
	write(*printer)
}

// LiteralKind is the kind of a Literal.
type LiteralKind uint8

// The kinds of literal.
const (
	Null LiteralKind = iota
	Boolean
	Number
	String
)

// Literal is a constant. Value is "true" or "false", a number as typed with
// its sign, or a string without its quotes.
type Literal struct {
	Kind  LiteralKind
	Value string
}

func (l *Literal) valid() bool {
	switch l.Kind {
	case Boolean:
		return l.Value == "true" || l.Value == "false"
	case Number:
		digits := strings.TrimPrefix(l.Value, "-")
		return scan(digits, 0) == span{numberToken, 0, len(digits)}
	}
	return true
}

// ColumnRef is a column. Table may be empty.
type ColumnRef struct{ Table, Name Name }

// Unary is NOT, "-", IS NULL, IS TRUE or IS FALSE. The negated forms of IS,
// IN, LIKE and BETWEEN parse as NOT around the plain one.
type Unary struct {
	Op      string
	Operand Expr
}

// Binary is one of + - * / % || = <> < <= > >=, or IS DISTINCT FROM.
type Binary struct {
	Op          string
	Left, Right Expr
}

// Logical is two or more terms joined by AND or by OR.
type Logical struct {
	Op    string
	Terms []Expr
}

// Between is operand BETWEEN low AND high.
type Between struct{ Operand, Low, High Expr }

// In has either a List or a Query.
type In struct {
	Operand Expr
	List    []Expr
	Query   *Query
}

// Like is LIKE. Escape is nil unless it was given.
type Like struct{ Operand, Pattern, Escape Expr }

// Case is CASE. Operand and Else may be nil.
type Case struct {
	Operand Expr
	Whens   []When
	Else    Expr
}

// When is one branch of a Case.
type When struct{ When, Then Expr }

// Cast is CAST(x AS type), x::type or a literal such as DATE '2024-01-31',
// all with SQL's names of types. CAST('type', x) sets VQL, and has VQL's.
type Cast struct {
	Operand Expr
	Type    TypeName
	VQL     bool
}

// Call is a function's call. SQL's special forms, such as EXTRACT(YEAR FROM d),
// parse as the matching function. COUNT(*) has no Args.
type Call struct {
	Name     Name
	Distinct bool
	Args     []Expr
}

// Subquery is a query that gives one value or, with Exists, EXISTS (query).
type Subquery struct {
	Query  *Query
	Exists bool
}

// Conjuncts splits a condition, which may be nil, at its ANDs.
func Conjuncts(condition Expr) (terms []Expr) {
	if all, ok := condition.(*Logical); ok && all.Op == "AND" {
		for _, term := range all.Terms {
			terms = append(terms, Conjuncts(term)...)
		}
	} else if condition != nil {
		terms = append(terms, condition)
	}
	return terms
}

// Plain copies an expression that has only constants, operators and one table's
// own columns, without the table's name. For any other it returns nil.
func Plain(e Expr, isOwn func(*ColumnRef) bool) (copied Expr) {
	isPlain := true
	one := func(e Expr) Expr {
		if e == nil {
			return nil
		}
		e = Plain(e, isOwn)
		isPlain = isPlain && e != nil
		return e
	}
	many := func(list []Expr) (copies []Expr) {
		for _, e := range list {
			copies = append(copies, one(e))
		}
		return copies
	}
	switch e := e.(type) {
	case *Literal:
		copied = e
	case *ColumnRef:
		copied, isPlain = &ColumnRef{Name: e.Name}, isOwn(e)
	case *Cast:
		copied = &Cast{Operand: one(e.Operand), Type: e.Type, VQL: e.VQL}
	case *Unary:
		copied = &Unary{Op: e.Op, Operand: one(e.Operand)}
	case *Binary:
		copied = &Binary{Op: e.Op, Left: one(e.Left), Right: one(e.Right)}
	case *Logical:
		copied = &Logical{Op: e.Op, Terms: many(e.Terms)}
	case *Between:
		copied = &Between{Operand: one(e.Operand), Low: one(e.Low), High: one(e.High)}
	case *Like:
		copied = &Like{Operand: one(e.Operand), Pattern: one(e.Pattern), Escape: one(e.Escape)}
	case *In:
		isPlain = e.Query == nil
		copied = &In{Operand: one(e.Operand), List: many(e.List)}
	}
	if !isPlain {
		return nil
	}
	return copied
}
