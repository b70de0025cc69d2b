package query

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// rowFaults is how a query reports a failed conversion as a bad row. The value
// becomes NULL, and a hidden column beside it says which conversion failed on
// what. That is done only for columns that decide nothing about other rows.
type rowFaults struct {
	// shown are the columns that reach the result, and decisive those that a
	// condition, a group or a LIMIT depends on.
	shown, decisive map[*attribute]bool
	// carriers are the columns that have a hidden one.
	carriers map[*attribute]bool
	// complaints has that of each conversion, by its number.
	complaints []string
	// hint says how to have the bad rows set aside.
	hint string
}

func (c *attribute) faultSQL() string { return "vqload_fault_" + strconv.Itoa(c.id) }

// faultsOf finds the columns at and below r whose failures belong to one of r's rows.
func (x *execution) faultsOf(r *relation) *rowFaults {
	f := &rowFaults{shown: map[*attribute]bool{}, decisive: map[*attribute]bool{}, carriers: map[*attribute]bool{}, hint: x.BadRowHint}
	// A constant that fails is the statement's mistake, not a row's.
	isConstant := r.from == nil && r.setOp == ""
	for _, c := range r.usedColumns() {
		f.shown[c] = !isConstant
	}
	f.visit(r, x.tables)
	return f
}

func (f *rowFaults) onlyShows(c *attribute) bool { return f.shown[c] && !f.decisive[c] }

func (f *rowFaults) visit(r *relation, stored map[*relation]*table) {
	if stored[r] != nil || r.input != nil || r.grouped || r.setOp != "" && !strings.HasPrefix(r.setOp, "UNION") {
		return
	}
	for _, term := range r.terms {
		for i, c := range r.columns {
			f.shown[term.columns[i]] = f.onlyShows(c)
		}
		f.visit(term, stored)
		for i, c := range r.columns {
			f.carriers[c] = f.carriers[c] || f.carriers[term.columns[i]]
		}
	}
	if r.setOp != "" {
		return
	}
	for _, condition := range r.conditions() {
		f.mark(condition, f.decisive)
	}
	for _, key := range r.order {
		f.decisive[key.column] = f.decisive[key.column] || r.isCut()
	}
	for _, c := range r.usedColumns() {
		if f.onlyShows(c) {
			f.mark(c.value, f.shown)
		} else {
			f.mark(c.value, f.decisive)
		}
	}
	for _, below := range r.from.tables() {
		f.visit(below, stored)
	}
	for _, c := range r.usedColumns() {
		f.carriers[c] = f.onlyShows(c) && c.value.has(func(e *expr) bool { return isConversion(e) || f.carriers[e.column] })
	}
}

// mark adds the columns that e reads to a set. Those that a subquery reads are decisive.
func (f *rowFaults) mark(e *expr, set map[*attribute]bool) {
	e.each(func(part *expr) {
		if part.column != nil {
			set[part.column] = true
		}
		if part.query != nil {
			part.query.each(func(r *relation) {
				for _, inner := range r.expressions() {
					for _, read := range inner.references() {
						f.decisive[read.column] = true
					}
				}
			})
		}
	})
}

func (e *expr) references() (all []*expr) {
	e.each(func(part *expr) {
		if part.column != nil {
			all = append(all, part)
		}
	})
	return all
}

// carried returns those of r's columns that have a hidden one.
func (f *rowFaults) carried(r *relation) []*attribute {
	if f == nil {
		return nil
	}
	return slices.DeleteFunc(r.usedColumns(), func(c *attribute) bool { return !f.carriers[c] })
}

// alignTerms gives both sides of a union the same hidden columns.
func (f *rowFaults) alignTerms(r *relation) {
	for i, c := range r.columns {
		for _, term := range r.terms {
			if f != nil && f.carriers[c] {
				f.carriers[term.columns[i]] = true
			}
		}
	}
}

// fault spells the first failure in e as "number:value", or returns nothing
// when there can be none. What SQL would not evaluate cannot fail.
func (w *writer) fault(e *expr) string {
	if e.column != nil && w.faults.carriers[e.column] {
		return e.column.faultSQL()
	}
	inner := make([]string, len(e.args))
	for i, arg := range e.args {
		inner[i] = w.fault(arg)
	}
	if isConversion(e) {
		number := w.Literal(fmt.Sprint(len(w.faults.complaints), ":"))
		w.faults.complaints = append(w.faults.complaints, complaint(e))
		inner = append(inner, "CASE WHEN "+w.expr(e)+" IS NULL THEN "+number+" || "+w.asText(w.expr(e.operand()))+" END")
	}
	found := slices.DeleteFunc(slices.Clone(inner), func(sql string) bool { return sql == "" })
	switch {
	case len(found) == 0:
		return ""
	case e.op == opCase || e.op == "coalesce" || e.op == opAnd || e.op == opOr:
		return w.faultOfChoice(e, inner)
	case len(found) == 1:
		return found[0]
	}
	return "COALESCE(" + strings.Join(found, ", ") + ")"
}

// faultOfChoice goes through the arguments until one settles the result.
func (w *writer) faultOfChoice(e *expr, faults []string) string {
	tests, outcomes := e.args, make([]string, len(e.args)+1)
	if e.op == opCase {
		tests, outcomes = e.args[:len(e.args)/2], faults[len(e.args)/2:]
	}
	settles := map[string]string{opCase: "%s", opOr: "%s", opAnd: "NOT %s", "coalesce": "%s IS NOT NULL"}[e.op]
	var sql strings.Builder
	sql.WriteString("CASE")
	for i, test := range tests {
		if faults[i] != "" {
			fmt.Fprintf(&sql, " WHEN %s IS NOT NULL THEN %[1]s", faults[i])
		}
		fmt.Fprintf(&sql, " WHEN %s THEN %s", fmt.Sprintf(settles, w.expr(test)), w.orNoFault(outcomes[i]))
	}
	return sql.String() + " ELSE " + w.orNoFault(outcomes[len(tests)]) + " END"
}

func (w *writer) orNoFault(sql string) string {
	if sql == "" {
		return w.asText("NULL")
	}
	return sql
}

// of turns the hidden columns at the end of r's rows into Faults.
func (f *rowFaults) of(source pipeline.Source, r *relation) pipeline.Source {
	shown := len(r.usedColumns())
	var carriers []int
	for at, c := range r.usedColumns() {
		if f.carriers[c] {
			carriers = append(carriers, at)
		}
	}
	schema := source.Info().Schema[:shown]
	return edited{
		Source:   source,
		describe: func(info *pipeline.SourceInfo) { info.Schema = schema },
		reads:    func([]bool) []bool { return nil },
		newEditor: func([]bool) editor {
			var out column.Batch
			return func(in *column.Batch) *column.Batch {
				faults := append(out.Faults[:0], in.Faults...)
				for i, hidden := range in.Columns[shown:] {
					for row := range in.Rows {
						if !hidden.IsNull(row) {
							faults = append(faults, f.read(hidden.Text(row), row, schema[carriers[i]].Name))
						}
					}
				}
				out = *in
				out.Columns, out.Faults = in.Columns[:shown], faults
				return &out
			}
		},
	}
}

func (f *rowFaults) read(hidden string, row int, col string) column.Fault {
	number, value, _ := strings.Cut(hidden, ":")
	at, _ := strconv.Atoi(number)
	fault := column.Fault{Row: row, Column: col, Value: value, Reason: f.complaints[at]}
	if value == "" {
		fault.Reason = "empty text " + fault.Reason
	}
	return fault
}
