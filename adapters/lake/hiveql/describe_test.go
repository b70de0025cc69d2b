package hiveql

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
)

func cells(report string) (rows [][]string) {
	for line := range strings.Lines(report) {
		rows = append(rows, strings.Split(line, "|"))
	}
	return rows
}

func TestHivesOwnDescriptionIsRead(t *testing.T) {
	const report = `# col_name   |data_type   |comment
||
id          |bigint      |
at          |timestamp   |when
||
# Partition Information||
# col_name   |data_type   |comment
region      |varchar(9)  |
||
# Detailed Table Information||
Database:   |sales       |
Location:   |hdfs://nn/Warehouse/t|
Table Type: |EXTERNAL_TABLE  |
Table Parameters:||
|EXTERNAL    |TRUE
|external.table.purge|TRUE
|TRANSLATED_TO_EXTERNAL|TRUE
|comment     |Kept As Is
||
# Storage Information||
InputFormat:|org.apache.hadoop.hive.ql.io.orc.OrcInputFormat|
Num Buckets:|-1  |`
	rows := cells(report)
	table := readDescription(BaseDialect{}, rows)
	require.Equal(t, "id long, at timestamp, region text(9)", table.Columns.String())
	require.Equal(t, []string{"region"}, table.Partitions)
	require.Equal(t, []string{"hdfs://nn/Warehouse/t", ORC, "Kept As Is"}, []string{
		table.Location(), table.Format(), table.details["comment"],
	})
	require.False(t, table.IsExternal() || table.isBucketed() || table.isTransactional() || table.isView())
	delete(table.details, "translated_to_external")
	require.True(t, table.IsExternal(), "a replace must keep the folder that its user chose")
	require.True(t, readDescription(BaseDialect{}, append(rows, []string{"", "transactional", "true"})).isTransactional())
}

// oneTable is a connection whose schema has the table a-b, and which finds no table by a pattern.
type oneTable struct{ lake.Conn }

func (oneTable) Rows(_ context.Context, query string) ([][]string, error) {
	if query == "SHOW TABLES IN `sales`" {
		return [][]string{{"a-b"}}, nil
	}
	return nil, nil
}

func TestAnUnusualNameIsNotUsedAsAPattern(t *testing.T) {
	s := session{oneTable{}, &Engine{Dialect: BaseDialect{}}}
	exists, err := s.Exists(t.Context(), adapters.TableName{Schema: "sales", Name: "A-b"})
	require.NoError(t, err)
	require.True(t, exists)
}
