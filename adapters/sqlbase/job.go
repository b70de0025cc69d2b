package sqlbase

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Column is a column in a family's own terms.
type Column interface {
	// Plain is the column as the pipeline sees it.
	Plain() column.Column
	// Definition spells the column as CREATE TABLE takes it.
	Definition() string
}

// Relation describes a table, a view or a query. One with no columns does not exist.
type Relation[C Column] struct {
	adapters.Table
	// Own has an entry for each of Columns.
	Own   []C
	Shape Shape
}

// Role is what a table does with a column.
type Role struct {
	// Computed columns take no value, and Defaulted ones need none.
	Computed, Defaulted bool
	InPrimaryKey        bool
}

// Add appends a column.
func (r *Relation[C]) Add(own C, role Role) {
	plain := own.Plain()
	r.Columns, r.Own = append(r.Columns, plain), append(r.Own, own)
	if r.Shape == nil {
		r.Shape = Shape{}
	}
	r.Shape[plain.Name] = fmt.Sprint(own, role)
	if role.Computed {
		r.Computed = append(r.Computed, plain.Name)
	}
	if role.Computed || role.Defaulted {
		r.Filled = append(r.Filled, plain.Name)
	}
	if role.InPrimaryKey {
		r.PrimaryKey = append(r.PrimaryKey, plain.Name)
	}
}

// Job is a request that is bound to a table.
type Job struct {
	adapters.Binding
	Table   adapters.TableName
	Request pipeline.Request
	// Found says that there is a table of this name, whether it stays or not.
	Found bool
	// Delegated is as in pipeline.TargetPlan. Loader.Fill then runs the query.
	Delegated bool
	// Shape is that of the table that was found.
	Shape Shape
	// Reacts says that triggers or keys may falsify the count that a DELETE gives.
	Reacts bool
	// CountChanges, if set, is a query for named counters, whose sum grows with
	// each row that the session deletes or updates in any table.
	CountChanges string
	// Intercepts says that a trigger runs in place of each change. The database
	// then counts the rows that the trigger was given, whatever it did with them.
	Intercepts bool
	// Unmarked says that the login could not drop a marker, and Unstaged that it
	// can have no stage. Loader.Fill then changes the table itself, in any mode.
	Unmarked, Unstaged bool
}

// Bind is adapters.Bind, which also refuses to load computed columns. Each
// column that it returns is the table's own, or else the one that adapt made.
func Bind[C Column](name adapters.TableName, found Relation[C], request pipeline.Request, adapt func(column.Column) (C, error)) (Job, []C, error) {
	job := Job{Table: name, Request: request, Found: found.Own != nil, Shape: found.Shape}
	var table *adapters.Table
	if job.Found {
		table = &found.Table
	}
	own := map[string]C{}
	var err error
	job.Binding, err = adapters.Bind(name, table, request, func(from column.Column) (column.Column, error) {
		made, err := adapt(from)
		own[made.Plain().Name] = made
		return made.Plain(), err
	})
	if err != nil {
		return job, nil, err
	}
	if job.Existing {
		for at, col := range found.Columns {
			own[col.Name] = found.Own[at]
		}
	}
	columns := make([]C, len(job.Schema))
	for at, col := range job.Schema {
		if job.Existing && slices.Contains(found.Computed, col.Name) {
			return job, nil, adapters.RefuseComputed(name, col.Name)
		}
		columns[at] = own[col.Name]
	}
	return job, columns, nil
}

// IsNewKey reports whether a column of Schema is in the key of a table that the load makes.
func (j *Job) IsNewKey(at int) bool { return !j.Existing && slices.Contains(j.Key, at) }

// Connections is the most sessions that may fill a table. The one that exists
// changes in one transaction.
func (j *Job) Connections(run *pipeline.Run, into adapters.TableName) int {
	if into == j.Table {
		return 1
	}
	return run.Concurrency()
}

// CreateTable spells the statement, with any keys after the columns.
func CreateTable[C Column](table string, columns []C, keys ...string) string {
	var parts []string
	for _, col := range columns {
		parts = append(parts, col.Definition())
	}
	return "CREATE TABLE " + table + " (" + strings.Join(append(parts, keys...), ", ") + ")"
}
