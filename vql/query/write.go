package query

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/column"
)

// writer spells relations for one database.
type writer struct {
	adapters.Dialect
	family family
	// table returns how to read a relation that is stored there, or nil.
	table func(*relation) *table
	// names spell columns other than by their numbers. When it is set, no
	// other column may be used.
	names map[*attribute]string
	// refusal names the first thing that the database would not do as VQL does.
	refusal string
	// faults, if set, has the columns whose failures are bad rows. Unless they are
	// to be set aside, it only adds the remedy to the error.
	faults    *rowFaults
	setsAside bool
	manner
}

// manner is how the expression at hand fails.
type manner struct {
	failing failing
	// result is the column that it is for, if any. Remedy ends a conversion's error.
	result, remedy string
}

type failing uint8

const (
	// inWords fails with the user's expression and the value.
	inWords failing = iota
	// natively leaves the error to the database, where another will be raised first.
	natively
	// toNull makes NULL of a failed conversion.
	toNull
)

// table is stored rows.
type table struct {
	site *site
	// name is that of a user's table, without its schema.
	name string
	// from is SQL that can follow FROM.
	from string
	// columns has the stored form of each column.
	columns map[*attribute]column.Column
}

func (w *writer) refuse(what string) string {
	w.refusal = cmp.Or(w.refusal, what)
	return ""
}

func (w *writer) column(c *attribute) string {
	if w.names == nil {
		return c.sql()
	}
	if w.names[c] == "" {
		return w.refuse("column " + c.Name)
	}
	return w.names[c]
}

func (w *writer) relation(r *relation) string { return w.named(r, (*attribute).sql, false) }

// named spells a relation with its used columns under given names.
func (w *writer) named(r *relation, name func(*attribute) string, ordered bool) string {
	return w.namedWithFaults(r, name, (*attribute).faultSQL, ordered)
}

func (w *writer) namedWithFaults(r *relation, name, hiddenName func(*attribute) string, ordered bool) string {
	if t := w.table(r); t != nil {
		return w.stored(r, r.usedColumns(), t, name, false)
	}
	if w.family == basic || r.input != nil {
		return w.refuse("more than columns and simple conditions")
	}
	if r.setOp != "" {
		return w.setOperation(r, name, hiddenName)
	}
	sql := "SELECT "
	if r.distinct {
		sql += "DISTINCT "
		w.needExactText(r.columns)
	}
	sql += selectList(r.usedColumns(), name, w.computed) + w.hiddenColumns(r, hiddenName)
	if r.from != nil {
		sql += " FROM " + w.join(r.from)
	} else if w.family == mySQL {
		sql += " FROM DUAL"
	}
	if len(r.where) > 0 {
		sql += " WHERE " + w.logical(r.where, opAnd)
	}
	w.needExactText(r.columns[:r.keys])
	if r.keys > 0 {
		keys := make([]string, r.keys)
		for i := range keys {
			keys[i] = strconv.Itoa(i + 1)
		}
		sql += " GROUP BY " + strings.Join(keys, ", ")
	}
	if len(r.order) > 0 && (ordered || r.isCut()) {
		sql += " ORDER BY " + w.order(r.order)
	}
	return sql + w.limit(r)
}

// computed spells the value of one of a SELECT's columns.
func (w *writer) computed(c *attribute) string {
	defer func(outer manner) { w.manner = outer }(w.manner)
	w.manner = manner{failing: inWords, result: cmp.Or(c.label, c.Name)}
	switch {
	case w.faults == nil || !w.faults.carriers[c]:
	case w.setsAside:
		w.failing = toNull
	default:
		w.remedy = "; " + w.faults.hint
	}
	return w.value(c.value)
}

// hiddenColumns continues r's select list with the faults of its columns.
func (w *writer) hiddenColumns(r *relation, name func(*attribute) string) string {
	if !w.setsAside {
		return ""
	}
	defer func(outer manner) { w.manner = outer }(w.manner)
	var sql strings.Builder
	for _, c := range w.faults.carried(r) {
		w.manner = manner{failing: toNull, result: cmp.Or(c.label, c.Name)}
		sql.WriteString(", " + w.orNoFault(w.fault(c.value)) + " AS " + name(c))
	}
	return sql.String()
}

// value spells a column's value, giving a constant its type.
func (w *writer) value(e *expr) string {
	if e.op == opLiteral && e.t.Kind == column.Text && w.family != mySQL {
		return "CAST(" + w.expr(e) + " AS " + w.typeName(e.t) + ")"
	}
	return w.expr(e)
}

func selectList(columns []*attribute, name, value func(*attribute) string) string {
	var list []string
	for _, c := range columns {
		list = append(list, value(c)+" AS "+name(c))
	}
	return strings.Join(list, ", ")
}

func (w *writer) needExactText(columns []*attribute) {
	if w.family == mySQL && slices.ContainsFunc(columns, func(c *attribute) bool { return c.Type.Kind == column.Text || c.Type.Kind == column.Blob }) {
		w.refuse(collation)
	}
}

// stored reads some columns of a table. Raw leaves them in their stored types.
func (w *writer) stored(r *relation, columns []*attribute, t *table, name func(*attribute) string, raw bool) string {
	own := &writer{Dialect: w.Dialect, family: w.family, names: map[*attribute]string{}}
	list := selectList(columns, name, func(c *attribute) string {
		actual := t.columns[c]
		sql, alike := "s."+w.Quote(actual.Name), behavesAs(actual, c.Type)
		if alike {
			own.names[c] = sql
		}
		switch {
		case raw:
		case !alike:
			return w.refuse(fmt.Sprintf("column %s, which it does not hold as a plain %s", c.Name, c.Type))
		case isNumber(c.Type) && actual.Type != c.Type && !isUnsized(c.Type) && w.family != mySQL, c.Type.Kind == column.Int && w.family != mySQL && actual.Native != "":
			return "CAST(" + sql + " AS " + w.typeName(c.Type) + ")"
		}
		return sql
	})
	var conditions []string
	if r.input != nil {
		for _, filter := range r.input.filters {
			own.refusal = ""
			if sql := own.expr(filter); own.refusal == "" && (w.family != basic || len(filter.args) > 0) {
				conditions = append(conditions, sql)
			}
		}
	}
	sql := "SELECT " + list + " FROM " + t.from + " s"
	if len(conditions) > 0 {
		sql += " WHERE " + strings.Join(conditions, " AND ")
	}
	return sql
}

// behavesAs reports whether a stored column computes as a value of a type does.
// Padded text, UUIDs, unsigned numbers and the like do not.
func behavesAs(stored column.Column, t column.Type) bool {
	if !widens(stored.Type, t) || t.Length > 0 && stored.Type.Length > t.Length {
		return false
	}
	_, native, _ := strings.Cut(strings.ToLower(stored.Native), ":")
	name, size, _ := strings.Cut(native, "(")
	size, suffix, _ := strings.Cut(size, ")")
	digits, _ := strconv.Atoi(size)
	plain := strings.Fields("tinyint smallint mediumint int integer bigint int2 decimal numeric number real float double boolean " +
		"date datetime timestamp timestamp_ntz time varchar string text binary varbinary blob longblob")
	return native == "" || slices.Contains(plain, name) && suffix == "" && (digits <= 6 || !isMoment(t) && t.Kind != column.Time)
}

func (w *writer) setOperation(r *relation, name, hiddenName func(*attribute) string) string {
	if r.setOp != "UNION ALL" {
		w.needExactText(r.columns)
	}
	if w.family == mySQL && !strings.HasPrefix(r.setOp, "UNION") {
		return w.refuse(r.setOp)
	}
	first := r.terms[0]
	asOwn := func(name func(*attribute) string) func(*attribute) string {
		return func(c *attribute) string { return name(r.columns[first.position(c)]) }
	}
	w.faults.alignTerms(r)
	left := w.unionTerm(first, asOwn(name), asOwn(hiddenName))
	return left + " " + r.setOp + " " + w.unionTerm(r.terms[1], (*attribute).sql, (*attribute).faultSQL)
}

// unionTerm gives a side that is a table by now the hidden columns of the other.
func (w *writer) unionTerm(r *relation, name, hiddenName func(*attribute) string) string {
	sql := w.namedWithFaults(r, name, hiddenName, false)
	if !w.setsAside || w.table(r) == nil || len(w.faults.carried(r)) == 0 {
		return sql
	}
	list := "*"
	for _, c := range w.faults.carried(r) {
		list += ", " + w.orNoFault("") + " AS " + hiddenName(c)
	}
	return "SELECT " + list + " FROM (" + sql + ") moved"
}

func (w *writer) join(j *join) string {
	if j.relation != nil {
		return "(" + w.relation(j.relation) + ") t" + j.relation.columns[0].sql()
	}
	left, right := w.join(j.left), w.join(j.right)
	if j.right.relation == nil {
		right = "(" + right + ")"
	}
	isKey := func(e *expr) bool {
		return e.op == "=" && e.args[0].column != nil && e.args[1].column != nil && j.left.provides(e.args[0].column) != j.left.provides(e.args[1].column)
	}
	switch {
	case j.kind == "FULL" && (w.family == mySQL || w.family == postgreSQL && !slices.ContainsFunc(j.on, isKey)):
		return w.refuse("this FULL JOIN")
	case len(j.on) > 0:
		return left + " " + strings.Replace(j.kind, "CROSS", "INNER", 1) + " JOIN " + right + " ON " + w.logical(j.on, opAnd)
	case j.kind == "CROSS":
		return left + " CROSS JOIN " + right
	}
	return left + " " + j.kind + " JOIN " + right + " ON 1 = 1"
}

func (w *writer) order(keys []sortKey) string {
	var list []string
	for _, key := range keys {
		w.needExactText([]*attribute{key.column})
		sql := w.compared(key.column.sql(), key.column.Type, true)
		if key.descending {
			sql += " DESC"
		}
		switch {
		case w.family == mySQL && key.nullsFirst:
			sql = key.column.sql() + " IS NOT NULL, " + sql
		case w.family == mySQL:
			sql = key.column.sql() + " IS NULL, " + sql
		case key.nullsFirst:
			sql += " NULLS FIRST"
		default:
			sql += " NULLS LAST"
		}
		list = append(list, sql)
	}
	return strings.Join(list, ", ")
}

func (w *writer) limit(r *relation) string {
	var limit, offset string
	if r.limit != nil {
		limit = fmt.Sprint(" LIMIT ", *r.limit)
		if w.family.in(trino|spark) && *r.limit > math.MaxInt32-r.offset {
			return w.refuse("a LIMIT this large")
		}
	}
	if r.offset > 0 {
		offset = fmt.Sprint(" OFFSET ", r.offset)
		if w.family == mySQL {
			limit = cmp.Or(limit, fmt.Sprint(" LIMIT ", int64(math.MaxInt64)))
		}
	}
	if w.family == trino {
		return offset + limit
	}
	return limit + offset
}
