package infer_test

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/format/infer"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// oneColumn is a source of one column, whose sample is its first two values.
type oneColumn []string

func (oneColumn) Place(row int) string { return "row " + strconv.Itoa(row+1) }

func (c oneColumn) ReadSample(ctx context.Context, plans []infer.Plan, visit func(*column.Batch) error) (bool, error) {
	return len(c) <= 2, c[:min(len(c), 2)].ReadAll(ctx, plans, visit)
}

func (c oneColumn) ReadAll(_ context.Context, plans []infer.Plan, visit func(*column.Batch) error) error {
	if !infer.AnyUsed(plans) {
		return nil
	}
	parser := infer.NewParser(plans[0], new(infer.Scratch))
	text := parser.Start(len(c))
	for row, value := range c {
		text.SetBytes(row, []byte(value))
	}
	batch := &column.Batch{Rows: len(c), Columns: []*column.Vector{parser.Values}, Origin: c}
	if err := parser.Parse(batch); err != nil {
		return err
	}
	return visit(batch)
}

// read infers as a load does, and returns the type and the values.
func (c oneColumn) read(t *testing.T, settings map[string]string) (result string, err error) {
	options, err := infer.OptionsOf(format.Input{Settings: workertest.Settings(t, "", settings)})
	require.NoError(t, err)
	table := infer.NewTable(options, infer.Source{Rows: c, Name: "values", Columns: []string{"v"}, IsOneFile: true})
	scan := func() error {
		if err := table.Confirm(t.Context()); err != nil {
			return err
		}
		return c.ReadAll(t.Context(), table.Plans(nil), func(batch *column.Batch) error {
			result = table.Schema()[0].Type.String()
			for row := range batch.Columns[0].Present {
				result += " " + batch.Columns[0].Text(row)
			}
			return nil
		})
	}
	err = scan()
	if errors.Is(err, pipeline.ErrSampleMisled) {
		require.NoError(t, table.InferFromAll(t.Context()))
		err = scan()
	}
	return result, err
}

func TestTypesAndNotationsAreInferredWithoutAFormat(t *testing.T) {
	for want, values := range map[string]oneColumn{
		"long 1 2 3":                                 {"1", "2", "3"},
		"decimal(18,1) 1.0 2.0 2.5":                  {"1", "2", "2.5"},
		"decimal(18,2) 1234.50 2.25":                 {"1.234,5", "2,25"},
		"text 1 2 007":                               {"1", "2", "007"},
		"localdate 2024-02-01 2024-04-03 2024-01-31": {"01/02/2024", "03/04/2024", "31/01/2024"},
	} {
		got, err := values.read(t, nil)
		require.NoError(t, err, want)
		require.Equal(t, want, got)
	}
}

func TestAnAmbiguousDateNeedsItsOption(t *testing.T) {
	values := oneColumn{"01/02/2024", "03/04/2024", "NA"}
	_, err := values.read(t, map[string]string{"null_value": "NA"})
	require.True(t, worker.HasCode(err, worker.CodeAmbiguous), "%v", err)
	got, err := values.read(t, map[string]string{"null_value": "NA", "date_format": "mdy"})
	require.NoError(t, err)
	require.Equal(t, "localdate 2024-01-02 2024-03-04", got)
}

func TestTheFingerprintKeepsItsStoredForm(t *testing.T) {
	given := map[string]string{"null_value": "NA", "date_format": "dmy", "century_start": "1950"}
	options, err := infer.OptionsOf(format.Input{Settings: workertest.Settings(t, "", given)})
	require.NoError(t, err)
	require.Equal(t, `delimited.nullTexts{words:[]string{"NA"}, keepsEmpty:true} map[] <nil> dates in the order dmy 1950`,
		options.Fingerprint())
}
