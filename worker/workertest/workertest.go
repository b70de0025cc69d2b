// Package workertest helps tests make sources, run loads and read rows.
package workertest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage/stores"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Null stands for NULL in Rows.
const Null = "<NULL>"

// Rows are values as a column.Printer spells them.
type Rows [][]string

// Schema parses a schema such as "id long, name text".
func Schema(t testing.TB, text string) column.Schema {
	t.Helper()
	schema, err := column.ParseSchema(text)
	require.NoError(t, err)
	return schema
}

// Source returns rows as a source.
func Source(t testing.TB, schema string, rows Rows) pipeline.Source {
	t.Helper()
	values := make([][]*string, len(rows))
	for i, row := range rows {
		values[i] = make([]*string, len(row))
		for j, text := range row {
			if text != Null {
				values[i][j] = &text
			}
		}
	}
	return pipeline.NewValues("values", Schema(t, schema), values)
}

// Read returns all rows of a source, or its first error.
func Read(ctx context.Context, source pipeline.Source) (Rows, error) {
	if err := pipeline.InferFromAllRows(ctx, source); err != nil {
		return nil, err
	}
	var rows Rows
	err := pipeline.Each(ctx, source, func(batch *column.Batch) error {
		for row := range batch.Rows {
			cells := make([]string, len(batch.Columns))
			for i, v := range batch.Columns {
				cells[i] = v.Text(row)
				if v.IsNull(row) {
					cells[i] = Null
				}
			}
			rows = append(rows, cells)
		}
		return nil
	})
	return rows, err
}

// Settings resolves property values, given by short key or alias, for an adapter.
func Settings(t testing.TB, adapter string, values map[string]string) *properties.Settings {
	t.Helper()
	settings, err := properties.Of(adapter, values)
	require.NoError(t, err)
	return settings
}

// Plan returns a plan to adjust and execute. It stages below the stage URI,
// reached with the Hadoop properties, or else in a temporary folder.
func Plan(t testing.TB, source pipeline.Source, target pipeline.Target, mode pipeline.Mode, stage string, hadoop map[string]string) pipeline.Plan {
	t.Helper()
	pool := stores.NewPool()
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	request := pipeline.Request{
		Mode: mode, Stage: stage, Tag: pipeline.NewTag(),
		Storage: pool.Resolver(stores.Options{Hadoop: hadoop}),
	}
	if stage == "" {
		stage = t.TempDir()
	}
	base, err := request.Storage.Locate(t.Context(), stage)
	require.NoError(t, err)
	request.FileTag = request.Tag
	request.Folder = base.Join(request.FileTag)
	return pipeline.Plan{Source: source, Target: target, Request: request, Notify: func(notice string) { t.Log(notice) }}
}
