package lake

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Check gives a load the checks and notices of an engine that holds the years
// from firstYear to 9999, and delegates it if the engine would change no value.
// Folders are the partition columns whose values go into the names of folders.
// It refuses a column that cannot be loaded.
func Check(engine string, request pipeline.Request, load *pipeline.TargetPlan, folders []string, firstYear func(column.Kind) int) error {
	values, err := valueChecks(engine, load.Schema, firstYear)
	if err != nil {
		return err
	}
	names, err := partitionChecks(load.Schema, folders)
	load.Checks = append(values, names...)
	load.Notices = append(load.Notices, notices(request.Schema, load.Schema)...)
	load.Delegated = canDelegate(request, load.Schema, folders)
	return err
}

func valueChecks(engine string, schema column.Schema, firstYear func(column.Kind) int) (checks []pipeline.Check, err error) {
	for at, col := range schema {
		if IsForeign(col) && Native(col) != "uuid" {
			return nil, fmt.Errorf("the column %s has the type %s, which cannot be loaded; leave it out of the source, or load a table of plain columns", col.Name, Native(col))
		}
		if other := slices.IndexFunc(schema[:at], func(c column.Column) bool { return strings.EqualFold(c.Name, col.Name) }); other >= 0 {
			return nil, fmt.Errorf("the columns %q and %q are one name to %s; rename one", schema[other].Name, col.Name, engine)
		}
		if test := Narrowing(col); test != nil {
			checks = append(checks, pipeline.Check{Column: at, Test: test})
		}
		switch kind := col.Type.Kind; kind {
		case column.Date, column.Timestamp, column.TimestampTZ:
			checks = append(checks, pipeline.Check{Column: at, Test: column.WithinYears(kind, firstYear(kind), 9999, engine)})
		case column.Time:
			checks = append(checks, pipeline.Check{Column: at, Test: column.Within(0, column.MicrosPerDay-1, "is past the last time of day that "+engine+" holds")})
		}
	}
	return checks, nil
}

// notices tell of the columns whose values are kept in another form.
func notices(source, loaded column.Schema) (notices []string) {
	for at, col := range loaded {
		switch from, to := source[at].Type.Kind, col.Type.Kind; {
		case from == column.Time && to == column.Text:
			notices = append(notices, fmt.Sprintf("the column %s holds its times of day as text", col.Name))
		case from == column.TimestampTZ && to == column.Timestamp:
			notices = append(notices, fmt.Sprintf("the table keeps no time zones, so the column %s holds its times in UTC", col.Name))
		case from == column.Timestamp && to == column.TimestampTZ:
			notices = append(notices, fmt.Sprintf("the column %s has a time zone and the source has none, so its times count as UTC", col.Name))
		}
	}
	return notices
}

// canDelegate reports whether the engine would change no value if it ran the
// request's query into these columns.
func canDelegate(request pipeline.Request, loaded column.Schema, partitions []string) bool {
	if request.Query == "" || request.Mode == pipeline.Upsert {
		return false
	}
	for at, to := range loaded {
		from := request.Schema[at]
		narrower := (Narrowing(to) != nil || IsForeign(to) || IsForeign(from)) && Native(from) != Native(to)
		textPartition := to.Type.Kind == column.Text && slices.Contains(partitions, to.Name)
		if narrower || textPartition || to.NotNull && !from.NotNull || !holds(to.Type, from.Type) {
			return false
		}
	}
	return true
}

func holds(to, from column.Type) bool {
	switch {
	case from.Kind != to.Kind:
		return from.Kind == column.Int && to.Kind == column.Long
	case to.Kind == column.Decimal:
		return from.Precision > 0 && from.Scale <= to.Scale && from.Precision-from.Scale <= to.Precision-to.Scale
	}
	return to.Length == 0 || 0 < from.Length && from.Length <= to.Length
}
