package embedded

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/pipeline"
)

// script is the statements of one load.
type script struct {
	// old counts the rows that the load takes away, if it does.
	old     string
	prepare []string
	write   string
	// count counts the source rows, where that is not the rows that write changes.
	count string
	// memory is what write should need, or 0 when that is not known.
	memory int64
	// isLarge says that the rows take checkpointBytes or more.
	isLarge bool
}

// checkpointBytes is the size from which DuckDB commits by a checkpoint.
const checkpointBytes = 16 << 20

func (s script) all() []string {
	return slices.Concat([]string{"BEGIN"}, s.prepare, []string{s.write, "COMMIT"})
}

func (s script) run(ctx context.Context, run *pipeline.Run, c *connection) (loaded int64, err error) {
	if s.old != "" {
		removed, err := c.count(ctx, s.old)
		if err != nil {
			return 0, err
		}
		run.Removed(removed)
	}
	for _, statement := range s.prepare {
		run.Issued(statement)
		if _, err := c.exec(ctx, statement); err != nil {
			return 0, err
		}
	}
	run.Issued(s.write)
	loaded, err = c.execWithin(ctx, s.memory, s.write)
	if err != nil || s.count == "" {
		return loaded, err
	}
	return c.count(ctx, s.count)
}

// commit keeps large rows out of the log. DuckDB means to, but counts every
// text as 16 bytes, and so would write long ones twice.
func (s script) commit(ctx context.Context, c *connection) error {
	if s.isLarge {
		// Whichever way these settings stand, a commit is as durable.
		defer func() {
			_, _ = c.exec(ctx, "RESET GLOBAL checkpoint_threshold; RESET GLOBAL auto_checkpoint_skip_wal_threshold")
		}()
		if _, err := c.exec(ctx, "SET GLOBAL checkpoint_threshold = '0 bytes'; SET GLOBAL auto_checkpoint_skip_wal_threshold = 0"); err != nil {
			return err
		}
	}
	_, err := c.exec(ctx, "COMMIT")
	return err
}

// named spells rows, in brackets, under the names and nested types of the table's columns.
func (l *load) named(rows string) string {
	var columns []string
	for _, column := range l.Batches() {
		name := l.db.Quote(column.Name)
		if t, isNested := nestedTypeOf(column); isNested {
			name = t.fromJSON(name) + " AS " + name
		}
		columns = append(columns, name)
	}
	return fmt.Sprintf("(SELECT %s FROM %s AS source(%s))", strings.Join(columns, ", "), rows, adapters.QuoteAll(l.db, l.Batches().Names()))
}

func (l *load) fromFiles(paths []string) string {
	literals := make([]string, len(paths))
	for i, path := range paths {
		literals[i] = l.db.Literal(path)
	}
	return fmt.Sprintf("read_parquet([%s], hive_partitioning = false)", strings.Join(literals, ", "))
}

// script loads rows, which are a table function or a query in brackets.
func (l *load) script(rows string, mayReadTarget bool) (s script) {
	table, from := l.name.SQL(l.db), l.named(rows)
	if l.Mode == pipeline.Replace || l.Mode == pipeline.Recreate {
		s.old = "SELECT count(*) FROM " + table
	}
	if mayReadTarget && l.found != nil && l.Mode != pipeline.Append {
		// The old rows go first, and the query may need them.
		s.prepare = append(s.prepare, fmt.Sprintf("CREATE TEMPORARY TABLE %s AS %s", l.request.Tag, from))
		from = l.request.Tag
	}
	if !l.Existing {
		if l.found != nil {
			s.prepare = append(s.prepare, "DROP TABLE "+table)
		}
		s.prepare = append(s.prepare, adapters.CreateTable(l.db, l.name, l.Schema))
	}
	for _, column := range l.Added {
		s.prepare = append(s.prepare, adapters.AddColumn(l.db, l.name, column))
	}
	switch l.Mode {
	case pipeline.Upsert:
		s.write, s.count = l.Merge(l.db, l.name, l.LastOfKeys(l.db, from)), "SELECT count(*) FROM "+from
		return s
	case pipeline.Replace:
		s.prepare = append(s.prepare, "DELETE FROM "+table)
	}
	s.write = adapters.InsertSelect(l.db, l.name, l.Schema.Names(), from)
	return s
}
