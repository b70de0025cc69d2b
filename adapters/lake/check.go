package lake

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/worker"
)

// Check gives a load the checks and notices of an engine that holds the years
// from firstYear to 9999, and delegates it if the engine would change no value.
// Folders are the partition columns whose values go into the names of folders.
// It refuses a column that cannot be loaded.
func Check(engine string, request worker.Request, load *worker.Load, folders []string, firstYear func(worker.Kind) int) error {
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

func valueChecks(engine string, schema worker.Schema, firstYear func(worker.Kind) int) (checks []worker.Check, err error) {
	for at, column := range schema {
		if IsForeign(column) && Native(column) != "uuid" {
			return nil, fmt.Errorf("the column %s has the type %s, which cannot be loaded; leave it out of the source, or load a table of plain columns", column.Name, Native(column))
		}
		if other := slices.IndexFunc(schema[:at], func(c worker.Column) bool { return strings.EqualFold(c.Name, column.Name) }); other >= 0 {
			return nil, fmt.Errorf("the columns %q and %q are one name to %s; rename one", schema[other].Name, column.Name, engine)
		}
		if test := Narrowing(column); test != nil {
			checks = append(checks, worker.Check{Column: at, Test: test})
		}
		switch kind := column.Type.Kind; kind {
		case worker.Date, worker.Timestamp, worker.TimestampTZ:
			checks = append(checks, worker.Check{Column: at, Test: worker.WithinYears(kind, firstYear(kind), 9999, engine)})
		case worker.Time:
			checks = append(checks, worker.Check{Column: at, Test: worker.Within(0, worker.MicrosPerDay-1, "is past the last time of day that "+engine+" holds")})
		}
	}
	return checks, nil
}

// notices tell of the columns whose values are kept in another form.
func notices(source, loaded worker.Schema) (notices []string) {
	for at, column := range loaded {
		switch from, to := source[at].Type.Kind, column.Type.Kind; {
		case from == worker.Time && to == worker.Text:
			notices = append(notices, fmt.Sprintf("the column %s holds its times of day as text", column.Name))
		case from == worker.TimestampTZ && to == worker.Timestamp:
			notices = append(notices, fmt.Sprintf("the table keeps no time zones, so the column %s holds its times in UTC", column.Name))
		case from == worker.Timestamp && to == worker.TimestampTZ:
			notices = append(notices, fmt.Sprintf("the column %s has a time zone and the source has none, so its times count as UTC", column.Name))
		}
	}
	return notices
}

// canDelegate reports whether the engine would change no value if it ran the
// request's query into these columns.
func canDelegate(request worker.Request, loaded worker.Schema, partitions []string) bool {
	if request.Query == "" || request.Mode == worker.Upsert {
		return false
	}
	for at, to := range loaded {
		from := request.Schema[at]
		narrower := (Narrowing(to) != nil || IsForeign(to) || IsForeign(from)) && Native(from) != Native(to)
		textPartition := to.Type.Kind == worker.Text && slices.Contains(partitions, to.Name)
		if narrower || textPartition || to.NotNull && !from.NotNull || !holds(to.Type, from.Type) {
			return false
		}
	}
	return true
}

func holds(to, from worker.Type) bool {
	switch {
	case from.Kind != to.Kind:
		return from.Kind == worker.Int && to.Kind == worker.Long
	case to.Kind == worker.Decimal:
		return from.Precision > 0 && from.Scale <= to.Scale && from.Precision-from.Scale <= to.Precision-to.Scale
	}
	return to.Length == 0 || 0 < from.Length && from.Length <= to.Length
}
