package lake

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// FirstYears are the first years of dates and of timestamps that an engine reads back unchanged. The last is 9999.
type FirstYears struct{ Date, Timestamp int }

// GregorianYear is the first whole year in which all readers have one calendar.
const GregorianYear = 1583

// Check refuses a column that cannot be loaded, gives the load its checks and
// notices, and delegates it if the engine would change no value. Folders are the
// partition columns whose values go into the names of folders.
func (l *Load) Check(folders []string, first FirstYears) error {
	for at, col := range l.Schema {
		if IsForeign(col) && Native(col) != "uuid" {
			return fmt.Errorf("the column %s has the type %s, which cannot be loaded; "+
				"leave it out of the source, or load a table of plain columns", col.Name, Native(col))
		}
		other := slices.IndexFunc(l.Schema[:at], func(c column.Column) bool { return strings.EqualFold(c.Name, col.Name) })
		if other >= 0 {
			return fmt.Errorf("the columns %q and %q are one name to %s; rename one", l.Schema[other].Name, col.Name, l.Product)
		}
		l.AddCheck(at, narrowing(col))
		switch kind := col.Type.Kind; kind {
		case column.Date:
			l.AddCheck(at, column.WithinYears(kind, first.Date, 9999, l.Product))
		case column.Timestamp, column.TimestampTZ:
			l.AddCheck(at, column.WithinYears(kind, first.Timestamp, 9999, l.Product))
		case column.Time:
			l.AddCheck(at, column.Within(0, column.MicrosPerDay-1, "is past the last time of day that "+l.Product+" holds"))
		}
	}
	l.Plan.Notices = append(l.Plan.Notices, notices(l.Request.Schema, l.Schema)...)
	l.Plan.Delegated = canDelegate(l.Request, l.Schema, folders)
	return l.checkFolders(folders)
}

// AddCheck makes a bad row of any that fails the test of the column at a position. A nil test passes all.
func (l *Load) AddCheck(at int, test column.Test) {
	if test != nil {
		l.Plan.Checks = append(l.Plan.Checks, pipeline.Check{Column: at, Test: test})
	}
}

// checkFolders rejects the values that would not come back from a folder's name.
func (l *Load) checkFolders(folders []string) error {
	for at, col := range l.Schema {
		if !slices.Contains(folders, col.Name) {
			continue
		}
		switch col.Type.Kind {
		case column.Int, column.Long, column.Decimal, column.Boolean, column.Date:
		case column.Text:
			l.AddCheck(at, column.EachValue(isPartitionValue,
				"would turn into NULL as a partition value; make it NULL, give it another value, or partition by another column"))
		default:
			return fmt.Errorf("the partition column %s is a %s, which a folder's name does not hold exactly; "+
				"partition by text, a whole number, a decimal, a boolean or a date", col.Name, col.Type)
		}
	}
	return nil
}

func isPartitionValue(value []byte) bool {
	return len(value) > 0 && string(value) != `\N` && string(value) != "__HIVE_DEFAULT_PARTITION__"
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
			notices = append(notices,
				fmt.Sprintf("the column %s has a time zone and the source has none, so its times count as UTC", col.Name))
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
		narrower := (narrowing(to) != nil || IsForeign(to) || IsForeign(from)) && Native(from) != Native(to)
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
