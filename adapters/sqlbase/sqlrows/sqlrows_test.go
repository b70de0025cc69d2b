package sqlrows_test

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/workertest"
)

// oneColumn is a connection whose one result has one column.
type oneColumn struct {
	values []any
	end    error
}

func (c *oneColumn) Query(context.Context, string) (sqlrows.Cursor, error) { return c, nil }
func (*oneColumn) Close() error                                            { return nil }

func (c *oneColumn) Next(cells []sql.Scanner) error {
	if len(c.values) == 0 {
		return c.end
	}
	value := c.values[0]
	c.values = c.values[1:]
	return cells[0].Scan(value)
}

type dialect struct{ adapters.Dialect }

func (dialect) Quote(name string) string { return name }

func read(t *testing.T, typeName string, end error, values ...any) (workertest.Rows, error) {
	source, err := sqlrows.New(sqlrows.Spec{
		Place: "db", Dialect: dialect{}, From: adapters.Relation{SQL: "q"}, Schema: workertest.Schema(t, "v "+typeName),
		Connect: func(context.Context) (sqlrows.Conn, error) { return &oneColumn{values, end}, nil },
	})
	require.NoError(t, err)
	return workertest.Read(t.Context(), source)
}

func TestDriverValues(t *testing.T) {
	clock := time.Date(1400, 6, 1, 2, 15, 0, 1000, time.FixedZone("", 3600))
	for _, c := range []struct {
		typeName  string
		good, bad any
		want      string
	}{
		{"int", int16(-5), int64(1 << 31), "-5"},
		{"decimal(20,0)", uint64(1 << 63), "1.5", "9223372036854775808"},
		{"boolean", int64(1), int64(2), "true"},
		{"text", []byte("é"), []byte{0xE9}, "é"},
		{"localdate", []byte("0004-06-15"), []byte("0000-00-00"), "0004-06-15"},
		{"timestamp", clock, clock.Add(1), "1400-06-01 02:15:00.000001"},
		{"timestamptz", clock, clock.Add(1), "1400-06-01 01:15:00.000001+00:00"},
		{"time", clock, clock.Add(1), "02:15:00.000001"},
	} {
		// The first value that is not NULL comes in the second batch.
		values := append(make([]any, 1500), c.good, nil)
		rows, err := read(t, c.typeName, io.EOF, values...)
		require.NoError(t, err, c.typeName)
		require.Equal(t, workertest.Rows{{workertest.Null}, {c.want}, {workertest.Null}}, rows[1499:])

		var bad *column.RowError
		_, err = read(t, c.typeName, io.EOF, append(values, c.bad)...)
		require.ErrorAs(t, err, &bad, c.typeName)
		require.Equal(t, "db query, row 1503", bad.Place)
	}
}

func TestHalvesOfACharacterAreNoText(t *testing.T) {
	_, err := read(t, "text", io.EOF, []byte("a\xC3"), []byte{}, []byte("\xA9"))
	require.ErrorContains(t, err, "row 1")
}

func TestCutConnectionIsNoEnd(t *testing.T) {
	_, err := read(t, "int", fmt.Errorf("receive: %w", io.EOF), int64(1))
	require.ErrorContains(t, err, "receive")
}

func TestRangesKeepNullsAndBothEnds(t *testing.T) {
	require.Equal(t, []string{"k < 29 OR k IS NULL", "k >= 29 AND k < 61", "k >= 61"}, sqlrows.Ranges("k", "-3", "90", 3))
	require.Equal(t, []string{"k < 0 OR k IS NULL", "k >= 0"}, sqlrows.Ranges("k", "-9223372036854775808", "9223372036854775807", 2))
	for _, bound := range []string{"", "7", "NaN"} {
		require.Equal(t, []string{""}, sqlrows.Ranges("k", bound, bound, 4))
	}
}
