package lake

import (
	"fmt"

	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// NewSource returns the rows of a spec. AsText gives the format of the
// expression to read instead of a column, or "".
func NewSource(spec sqlrows.Spec, asText func(column.Column) string) (pipeline.Source, error) {
	spec.Select = make([]string, len(spec.Schema))
	for at, col := range spec.Schema {
		format := asText(col)
		if format == "" {
			continue
		}
		spec.Select[at] = fmt.Sprintf(format, spec.Dialect.Quote(col.Name))
		// These engines drop the order of a subquery.
		if spec.From.Ordered && spec.From.SQL != "" {
			return nil, fmt.Errorf("the column %s has the type %s; to keep the order of the rows, select %s instead",
				col.Name, Native(col), spec.Select[at])
		}
	}
	return sqlrows.New(spec)
}
