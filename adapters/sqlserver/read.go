package sqlserver

import (
	"context"
	"errors"
	"fmt"
	"strings"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/pipeline"
)

func (d *database) Read(ctx context.Context, from adapters.Relation, settings *properties.Settings) (pipeline.Source, error) {
	found, err := d.describeSource(ctx, &from)
	if err != nil {
		return nil, err
	}
	if from.NeedsAll(settings) {
		if err := d.checkWhole(ctx, from.Table); err != nil {
			return nil, err
		}
	}
	isolation, err := d.isolationOf(ctx, from)
	if err != nil {
		return nil, err
	}
	spec := d.Source(from, settings)
	isolation.applyTo(&spec, properties.SplitColumn.Of(settings) != "")
	for _, c := range found.Own {
		var expression string
		var convert func(any) any
		switch {
		case c.Base == "sql_variant":
			return nil, fmt.Errorf("column %s is a sql_variant, whose values have no one type; cast it in a query", c.Name)
		case c.Base == "uniqueidentifier":
			convert = formatGUID
		case c.codePage == utf8CodePage:
			// The driver would decode it by the collation's older code page.
			expression = "CONVERT(nvarchar(max), " + d.Quote(c.Name) + ")"
		}
		c.Native = nativePrefix + c.sendable().Declared
		spec.Add(c.Column, expression, convert)
	}
	return sqlrows.New(spec)
}

func (d *database) describeSource(ctx context.Context, from *adapters.Relation) (found relation, err error) {
	if from.SQL != "" {
		found, err = d.describeQuery(ctx, from.SQL)
		if err == nil && found.Own == nil {
			err = errors.New("the statement gives no rows; write a query")
		}
		return found, err
	}
	from.Table, err = d.resolve(ctx, from.Table)
	if err != nil {
		return found, err
	}
	found, err = d.describe(ctx, d.Catalog, from.Table)
	if err == nil && found.Own == nil {
		err = adapters.NoTable(from.Table)
	}
	return found, err
}

func (d *database) checkWhole(ctx context.Context, table adapters.TableName) error {
	found, err := d.lookUpTable(ctx, d.Catalog, table)
	switch {
	case found.hidesRows:
		return adapters.HiddenRows.RefuseCopy(table)
	case found.masksValues:
		return adapters.HiddenValues.RefuseCopy(table)
	}
	return err
}

func formatGUID(value any) any {
	var id mssql.UniqueIdentifier
	if id.Scan(value) != nil {
		return value
	}
	return strings.ToLower(id.String())
}
