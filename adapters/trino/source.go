package trino

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

func (d *database) Read(ctx context.Context, from adapters.Relation, settings *properties.Settings) (pipeline.Source, error) {
	s, err := d.newSession(ctx, settings, exact)
	if err != nil {
		return nil, err
	}
	spec := sqlrows.Spec{
		Place: d.Place(), SessionKey: d.SessionKey(settings), Dialect: d, From: from, Settings: settings,
		Connect: func(context.Context) (sqlrows.Conn, error) { return s, nil },
	}
	if from.SQL != "" {
		spec.Schema, err = s.queryColumns(ctx, from)
	} else {
		spec.From.Table = d.resolve(from.Table)
		spec.Schema, err = s.columns(ctx, spec.From.Table)
	}
	if err != nil {
		return nil, err
	}
	if spec.Schema == nil {
		return nil, adapters.NoTable(spec.From.Table)
	}
	return lake.NewSource(spec, asText)
}

// asText returns the format of the expression that reads a column whose values
// the driver would not give as text, or "".
func asText(col column.Column) string {
	switch native := lake.Native(col); {
	case lake.IsNested(col):
		return "json_format(CAST(%s AS json))"
	case lake.IsForeign(col) && strings.HasPrefix(native, "time"):
		return "CAST(%s AS varchar)"
	}
	return ""
}

func (s session) queryColumns(ctx context.Context, from adapters.Relation) (schema column.Schema, err error) {
	query := "SELECT * FROM " + sqlrows.From(s, from) + " LIMIT 0"
	err = s.watch(ctx, nil, func(ctx context.Context) error {
		rows, err := s.pool.QueryContext(ctx, query, s.arguments()...)
		if err != nil {
			return err
		}
		defer rows.Close()
		types, err := rows.ColumnTypes()
		if err != nil {
			return err
		}
		for _, col := range types {
			schema = append(schema, lake.Column(col.Name(), typeOf(col)))
		}
		return rows.Err()
	})
	return schema, err
}

func typeOf(col *sql.ColumnType) string {
	name := strings.ToLower(col.DatabaseTypeName())
	precision, scale, _ := col.DecimalSize()
	if name == "decimal" {
		return column.DecimalType(int(precision), int(scale)).String()
	}
	if length, sized := col.Length(); sized {
		return fmt.Sprintf("%s(%d)", name, length)
	}
	return name
}
