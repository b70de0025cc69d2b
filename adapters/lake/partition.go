package lake

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Partitions returns the partition columns of a load: those of the table if it
// keeps its definition, and else those of properties.PartitionBy.
func Partitions(b adapters.Binding, existing []string, settings *properties.Settings) ([]string, error) {
	var names []string
	for _, name := range properties.PartitionBy.Of(settings) {
		at := b.Schema.Index(name)
		if at < 0 {
			return nil, fmt.Errorf("the partition column %s is not among the source's columns (%s)", name, strings.Join(b.Schema.Names(), ", "))
		}
		if !slices.Contains(names, b.Schema[at].Name) {
			names = append(names, b.Schema[at].Name)
		}
	}
	switch {
	case b.Existing && names != nil && !slices.Equal(names, existing):
		return nil, fmt.Errorf("the table exists and is not partitioned by %s; drop it first, or leave out '%s'", strings.Join(names, ", "), properties.PartitionBy.Alias)
	case b.Existing:
		return existing, nil
	case len(names) == len(b.Schema):
		return nil, fmt.Errorf("a table needs one column that is not in '%s'", properties.PartitionBy.Alias)
	}
	return names, nil
}

// SplitColumns parts a schema into the columns in the files and those in the
// folder names, which a Hive-style table has last.
func SplitColumns(schema column.Schema, partitions []string) (data, keys column.Schema) {
	names := schema.Names()
	for _, name := range partitions {
		keys = append(keys, schema[slices.Index(names, name)])
	}
	return slices.DeleteFunc(slices.Clone(schema), func(c column.Column) bool { return slices.Contains(partitions, c.Name) }), keys
}

// partitionChecks rejects the values that would not come back from a folder's name.
func partitionChecks(schema column.Schema, partitions []string) (checks []pipeline.Check, err error) {
	for at, col := range schema {
		if !slices.Contains(partitions, col.Name) {
			continue
		}
		switch col.Type.Kind {
		case column.Int, column.Long, column.Decimal, column.Boolean, column.Date:
		case column.Text:
			checks = append(checks, pipeline.Check{Column: at, Test: column.EachValue(isPartitionValue,
				"would turn into NULL as a partition value; make it NULL, give it another value, or partition by another column")})
		default:
			return nil, fmt.Errorf("the partition column %s is a %s, which a folder's name does not hold exactly; partition by text, a whole number, a decimal, a boolean or a date",
				col.Name, col.Type)
		}
	}
	return checks, nil
}

func isPartitionValue(value []byte) bool {
	return len(value) > 0 && !bytes.Equal(value, []byte(`\N`)) && !bytes.Equal(value, []byte("__HIVE_DEFAULT_PARTITION__"))
}
