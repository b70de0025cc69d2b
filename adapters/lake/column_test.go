package lake_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

func TestColumnTypes(t *testing.T) {
	for native, want := range map[string]string{
		"smallint": "int", "real": "float", "decimal(9,2)": "decimal(9,2)", "char(3)": "text(3)", "varchar(2147483647)": "text",
		"varchar(0)": "text",
		"varbinary":  "blob", "time(3)": "time", "timestamp(9)": "timestamp", "timestamp_ntz": "timestamp",
		"timestamp(6) with time zone": "timestamptz",
		"time(3) with time zone":      "text", "array<decimal(9,2)>": "text", "row(a date)": "text",
	} {
		require.Equal(t, want, lake.Column("c", native).Type.String(), native)
	}
}

func TestDelegationChangesNoValue(t *testing.T) {
	for _, c := range []struct {
		from, to string
		want     bool
	}{
		{"int", "bigint", true}, {"smallint", "smallint", true}, {"varchar(3)", "varchar(4)", true}, {"decimal(5,2)", "decimal(7,3)", true},
		{"int", "smallint", false}, {"bigint", "int", false}, {"double", "real", false}, {"varchar", "varchar(4)", false},
		{"decimal(5,2)", "decimal(5,3)", false}, {"decimal(5,2)", "decimal(9,1)", false}, {"timestamp(6)", "timestamp(3)", false},
		{"array(int)", "varchar", false}, {"timestamp", "date", false},
	} {
		request := pipeline.Request{Query: "SELECT c FROM t", Schema: column.Schema{lake.Column("c", c.from)}}
		require.Equal(t, c.want, delegates(t, request, column.Schema{lake.Column("c", c.to)}, nil), "%s into %s", c.from, c.to)
	}
	text := column.Schema{lake.Column("c", "varchar")}
	require.False(t, delegates(t, pipeline.Request{Query: "SELECT c FROM t", Schema: text}, text, []string{"c"}))
}

func delegates(t *testing.T, request pipeline.Request, into column.Schema, folders []string) bool {
	t.Helper()
	load := &lake.Load{Request: request, Plan: &pipeline.TargetPlan{}}
	load.Schema = into
	return load.Check(folders, lake.FirstYears{Date: 1, Timestamp: 1}) == nil && load.Plan.Delegated
}
