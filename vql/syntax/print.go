package syntax

import (
	"strconv"
	"strings"
)

// printer writes queries back as VQL, in one spelling.
type printer struct{ strings.Builder }

type printed interface{ write(*printer) }

func format(node printed) string {
	var p printer
	node.write(&p)
	return p.String()
}

func (p *printer) put(parts ...string) {
	for _, part := range parts {
		p.WriteString(part)
	}
}

func (p *printer) when(condition bool, text string) {
	if condition {
		p.WriteString(text)
	}
}

// clause writes nothing for a nil expression.
func (p *printer) clause(word string, e Expr) {
	if e != nil {
		p.put(word)
		e.write(p)
	}
}

func (p *printer) enclosed(node printed) {
	p.put("(")
	node.write(p)
	p.put(")")
}

// operand adds parentheses unless e binds at least as tightly as least.
func (p *printer) operand(e Expr, least int) {
	if binding(e) < least {
		p.enclosed(e)
	} else {
		e.write(p)
	}
}

const (
	bindsOr = iota
	bindsAnd
	bindsNot
	bindsComparison
	bindsValue // and one more for each of levels
	bindsSign  = bindsValue + len(levels)
	bindsAtom  = bindsSign + 1
)

func binding(e Expr) int {
	switch e := e.(type) {
	case *Logical:
		if e.Op == "OR" {
			return bindsOr
		}
		return bindsAnd
	case *Unary:
		switch e.Op {
		case "NOT":
			return bindsNot
		case "-":
			return bindsSign
		}
	case *Binary:
		for level, operators := range levels {
			if operators.has(e.Op) {
				return bindsValue + level
			}
		}
	case *Between, *In, *Like:
	default:
		return bindsAtom
	}
	return bindsComparison
}

func writeAll[T printed](p *printer, before string, nodes []T) {
	for _, node := range nodes {
		p.put(before)
		node.write(p)
		before = ", "
	}
}

func (p *printer) names(before string, names []Name) {
	writeAll(p, before+"(", names)
	p.when(len(names) > 0, ")")
}

func (n Name) write(p *printer) { p.put(n.Quoted()) }

func (a Alias) write(p *printer) {
	if a != "" {
		p.put(" AS ", Name(a).Quoted())
	}
}

// String returns VQL that parses to the same query.
func (q *Query) String() string {
	if q.Locale == "" {
		return format(q)
	}
	return format(q) + " CONTEXT ('i18n' = " + Text(q.Locale).Quoted() + ")"
}

func (q *Query) write(p *printer) {
	writeAll(p, "WITH ", q.With)
	p.when(len(q.With) > 0, " ")
	q.First.write(p)
	for _, next := range q.Rest {
		p.when(next.Extended, " EXTENDED")
		p.put(" ", string(next.Op), " ")
		p.when(next.All, "ALL ")
		next.Term.write(p)
	}
	writeAll(p, " ORDER BY ", q.OrderBy)
	if q.Limit != nil {
		p.put(" LIMIT ", strconv.FormatInt(int64(*q.Limit), 10))
	}
	p.when(q.Offset > 0, " OFFSET "+strconv.FormatInt(int64(q.Offset), 10))
}

func (c Common) write(p *printer) {
	c.Name.write(p)
	p.names(" ", c.Columns)
	p.put(" AS ")
	p.enclosed(c.Query)
}

func (t Term) write(p *printer) {
	if t.Nested != nil {
		p.enclosed(t.Nested)
		return
	}
	p.put("SELECT")
	p.when(t.Block.Distinct, " DISTINCT")
	writeAll(p, " ", t.Block.Items)
	writeAll(p, " FROM ", t.Block.From)
	p.clause(" WHERE ", t.Block.Where)
	writeAll(p, " GROUP BY ", t.Block.GroupBy)
	p.clause(" HAVING ", t.Block.Having)
}

func (i Item) write(p *printer) {
	if i.Star != nil {
		p.when(i.Star.Table != "", i.Star.Table.Quoted()+".")
		p.put("*")
		return
	}
	i.Expr.write(p)
	i.Alias.write(p)
}

func (j Joined) write(p *printer) {
	j.First.write(p)
	for _, join := range j.Joins {
		p.when(join.Natural, " NATURAL")
		p.when(join.Kind != "", " "+string(join.Kind))
		p.put(" JOIN ")
		join.Table.write(p)
		p.clause(" ON ", join.On)
		p.names(" USING ", join.Using)
	}
}

func (t Table) write(p *printer) {
	switch {
	case t.Query != nil:
		p.enclosed(t.Query)
	case t.Nested != nil:
		p.enclosed(t.Nested)
	default:
		p.put(t.View.String())
		p.when(t.Call, "(")
		writeAll(p, "", t.Args)
		p.when(t.Call, ")")
	}
	t.Alias.write(p)
}

func (o Order) write(p *printer) {
	o.Expr.write(p)
	p.when(o.Descending, " DESC")
	p.when(o.Nulls != "", " NULLS "+string(o.Nulls))
}

func (l *Literal) String() string   { return format(l) }
func (c *ColumnRef) String() string { return format(c) }
func (u *Unary) String() string     { return format(u) }
func (b *Binary) String() string    { return format(b) }
func (l *Logical) String() string   { return format(l) }
func (b *Between) String() string   { return format(b) }
func (i *In) String() string        { return format(i) }
func (l *Like) String() string      { return format(l) }
func (c *Case) String() string      { return format(c) }
func (c *Cast) String() string      { return format(c) }
func (c *Call) String() string      { return format(c) }
func (s *Subquery) String() string  { return format(s) }

func (l *Literal) write(p *printer) {
	switch l.Kind {
	case Null:
		p.put("NULL")
	case String:
		p.put(Text(l.Value).Quoted())
	default:
		p.put(l.Value)
	}
}

func (c *ColumnRef) write(p *printer) {
	if c.Table != "" {
		p.put(c.Table.Quoted(), ".")
	}
	c.Name.write(p)
}

func (u *Unary) write(p *printer) {
	switch u.Op {
	case "NOT":
		p.put("NOT ")
		p.operand(u.Operand, bindsComparison)
	case "-":
		p.put("-")
		p.enclosed(u.Operand)
	default:
		p.operand(u.Operand, bindsValue)
		p.put(" ", u.Op)
	}
}

func (b *Binary) write(p *printer) {
	p.operand(b.Left, max(binding(b), bindsValue))
	p.put(" ", b.Op, " ")
	p.operand(b.Right, binding(b)+1)
}

func (l *Logical) write(p *printer) {
	for i, term := range l.Terms {
		p.when(i > 0, " "+l.Op+" ")
		p.operand(term, binding(l)+1)
	}
}

func (b *Between) write(p *printer) {
	p.operand(b.Operand, bindsValue)
	p.put(" BETWEEN ")
	p.operand(b.Low, bindsValue)
	p.put(" AND ")
	p.operand(b.High, bindsValue)
}

func (i *In) write(p *printer) {
	p.operand(i.Operand, bindsValue)
	p.put(" IN (")
	if i.Query != nil {
		i.Query.write(p)
	}
	writeAll(p, "", i.List)
	p.put(")")
}

func (l *Like) write(p *printer) {
	p.operand(l.Operand, bindsValue)
	p.put(" LIKE ")
	p.operand(l.Pattern, bindsValue)
	if l.Escape != nil {
		p.put(" ESCAPE ")
		p.operand(l.Escape, bindsAtom)
	}
}

func (c *Case) write(p *printer) {
	p.put("CASE")
	p.clause(" ", c.Operand)
	for _, branch := range c.Whens {
		p.clause(" WHEN ", branch.When)
		p.clause(" THEN ", branch.Then)
	}
	p.clause(" ELSE ", c.Else)
	p.put(" END")
}

func (c *Cast) write(p *printer) {
	if c.VQL {
		p.clause("CAST("+Text(c.Type).Quoted()+", ", c.Operand)
	} else {
		p.clause("CAST(", c.Operand)
		p.put(" AS ", string(c.Type))
	}
	p.put(")")
}

func (c *Call) write(p *printer) {
	if notAliases.has(string(c.Name)) || niladic.has(string(c.Name)) {
		p.put(string(c.Name), "(")
	} else {
		p.put(c.Name.Quoted(), "(")
	}
	p.when(c.Distinct, "DISTINCT ")
	p.when(c.Name == "count" && len(c.Args) == 0, "*")
	writeAll(p, "", c.Args)
	p.put(")")
}

func (s *Subquery) write(p *printer) {
	p.when(s.Exists, "EXISTS ")
	p.enclosed(s.Query)
}
