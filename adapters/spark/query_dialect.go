package spark

import (
	"math"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlop"
)

// QueryDialect declares what Spark SQL computes with VQL's answer. Databricks shares it.
func QueryDialect() adapters.QueryDialect {
	return adapters.QueryDialect{
		Role: adapters.RoleEngine,
		Operations: sqlop.Templates{
			sqlop.LongDivide:  "($1 DIV NULLIF($2, 0))",
			sqlop.Position:    "INSTR($2, $1)",
			sqlop.IndexOf:     "(INSTR($1, $2) - 1)",
			sqlop.DaysBetween: "CAST(DATEDIFF($2, $1) AS $T)",
			sqlop.Raise:       "CAST(raise_error($1) AS $T)",
		},
		Unsupported: []sqlop.Op{
			sqlop.DecimalModulo, sqlop.Trunc, sqlop.GetSecond, sqlop.GetDayOfWeek, sqlop.GetDayOfYear,
			sqlop.AddYear, sqlop.AddMonth, sqlop.AddWeek, sqlop.AddDay, sqlop.AddHour, sqlop.AddMinute, sqlop.AddSecond,
		},
		RoundsWideDecimals: true,
		MaxLimit:           math.MaxInt32,
	}
}
