package adapters_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

func bind(t *testing.T, table adapters.Table, mode pipeline.Mode, source string, settings map[string]string) (adapters.Binding, error) {
	request := pipeline.Request{Mode: mode, Schema: workertest.Schema(t, source), Settings: workertest.Settings(t, "postgresql", settings)}
	return adapters.Bind(adapters.TableName{Name: "t"}, &table, request, func(c column.Column) (column.Column, error) { return c, nil })
}

func TestAFileWithoutAHeaderMeetsATableWhoseHeaderHadABlank(t *testing.T) {
	const unnamed = "column1 int, column2 text, column3 int"
	noHeader := map[string]string{"header": "false"}
	table := adapters.Table{Columns: workertest.Schema(t, "column1 int, name text, n int")}
	b, err := bind(t, table, pipeline.Append, unnamed, noHeader)
	require.NoError(t, err)
	require.Equal(t, []string{"column1", "name", "n"}, b.Schema.Names())
	_, err = bind(t, table, pipeline.Append, unnamed, nil)
	require.ErrorContains(t, err, "the source names none")

	table.Columns = workertest.Schema(t, "column3 int, column1 int, column2 text")
	b, err = bind(t, table, pipeline.Append, unnamed, noHeader)
	require.NoError(t, err)
	require.Equal(t, []string{"column1", "column2", "column3"}, b.Schema.Names())
}

func TestARefreshKeepsNoColumnForItsDefault(t *testing.T) {
	table := adapters.Table{
		Columns: workertest.Schema(t, "id int, a int, b int"), PrimaryKey: []string{"id"}, Filled: []string{"id", "b"}, HasDependents: true,
	}
	_, err := bind(t, table, pipeline.Refresh, "a int", nil)
	require.ErrorContains(t, err, "has the column b, which the source no longer has")

	table.HasDependents = false
	b, err := bind(t, table, pipeline.Refresh, "id int, a text, c int", nil)
	require.NoError(t, err)
	require.Equal(t, []string{
		"the column a of table t changes from int to text",
		"table t gets the query's new column c",
		"table t loses the column b, which the query does not have",
	}, b.NewPlan().Notices)
}
