package output_test

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/vqload/vqload/vql/output"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

func printed(t *testing.T, format output.Format, schema string, rows workertest.Rows) string {
	t.Helper()
	var out bytes.Buffer
	source := workertest.Source(t, schema, rows)
	encoding, err := format.For(source.Info().Schema)
	require.NoError(t, err)
	shown, err := pipeline.Show(t.Context(), source, encoding, &out, 4)
	require.NoError(t, err)
	require.EqualValues(t, len(rows), shown)
	return out.String()
}

func TestTableAlignsByDisplayWidthAndShowsControlCharacters(t *testing.T) {
	require.Equal(t, ""+
		" name         |    fee | note\n"+
		"--------------+--------+------\n"+
		" 雪e\u0301          |   1.50 | a\\nb\n"+
		" \\u001B[2Jabc | -20.00 |\n"+
		" NULL         |   NULL | NULL\n",
		printed(t, output.Table, "name text, fee decimal(9,2), note text", workertest.Rows{
			{"雪e\u0301", "1.5", "a\nb"}, {"\x1b[2Jabc", "-20", ""}, {workertest.Null, workertest.Null, workertest.Null},
		}))
}

func TestTablePrintsLateAndHugeValuesWhole(t *testing.T) {
	rows := make(workertest.Rows, 60_000)
	for i := range rows {
		rows[i] = []string{"a", strconv.Itoa(i % 10)}
	}
	huge := strings.Repeat("x", 5000)
	rows[1][0], rows[len(rows)-1][0] = huge, "wider"
	lines := strings.Split(printed(t, output.Table, "k text, n int", rows), "\n")
	require.Len(t, lines, len(rows)+3)
	require.Equal(t, []string{" a | 0", " " + huge + " | 1"}, lines[2:4])
	require.Equal(t, " wider | 9", lines[len(rows)+1])
}

func TestEmptyResults(t *testing.T) {
	require.Equal(t, " id\n----\n", printed(t, output.Table, "id int", nil))
	require.Equal(t, "id\n", printed(t, output.CSV, "id int", nil))
	require.Empty(t, printed(t, output.JSON, "id int", nil))
}

func TestCSVKeepsNullAndEmptyApart(t *testing.T) {
	require.Equal(t, "a,b,c\n,\"\",\"x,\"\"y\"\"\"\n",
		printed(t, output.CSV, "a text, b text, c text", workertest.Rows{{workertest.Null, "", `x,"y"`}}))
}

func TestJSONTypes(t *testing.T) {
	require.Equal(t, `{"i":1,"d":"1.50","f":0.5,"n":"NaN","b":true,"x":"\\x00ff","on":"2024-02-29","z":null}`+"\n",
		printed(t, output.JSON, "i long, d decimal(9,2), f double, n double, b boolean, x blob, on localdate, z text",
			workertest.Rows{{"1", "1.5", "0.5", "NaN", "true", `\x00ff`, "2024-02-29", workertest.Null}}))
}

func TestJSONKeepsAnyText(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		text := rapid.String().Draw(r, "text")
		var row map[string]string
		require.NoError(r, json.Unmarshal([]byte(printed(t, output.JSON, "v text", workertest.Rows{{text}})), &row))
		require.Equal(r, text, row["v"])
	})
}

func TestBar(t *testing.T) {
	progress := pipeline.Snapshot{
		Counts: pipeline.Counts{Read: 1500, SourceBytes: 20 << 20}, Stage: pipeline.Transferring, TotalBytes: 80 << 20,
		Times: []pipeline.StageTime{{Stage: pipeline.Planning, Took: time.Second}},
	}
	require.Equal(t, "[====            ]  25%  1,500 rows  20 MiB  10 MiB/s  6s left", output.Bar(progress, 3*time.Second))
	progress.TotalBytes = 0
	require.Equal(t, "transfer: 1,500 rows  20 MiB  10 MiB/s  2s", output.Bar(progress, 3*time.Second))
}

func TestMonitorSummarisesOnlyLoadsThatWorked(t *testing.T) {
	var out bytes.Buffer
	monitor := output.NewMonitor(&out)
	load := history.Record{ID: "LOAD_1", Target: "t", Status: history.Failed, Started: time.Unix(1, 0), Ended: time.Unix(3, 0)}
	monitor.Ended(load)
	load.Status, load.Counts = history.Done, pipeline.Counts{Written: 1, Rejected: 2, SourceBytes: 4096}
	load.Trace.RejectFile, load.Rejects = "/r.csv", []string{"line 2: \x1b"}
	monitor.Ended(load)
	require.Equal(t, "rejected: line 2: \\u001B\nLoaded 1 row into t in 2s (4.0 KiB, 2.0 KiB/s, LOAD_1); 2 rows rejected, in /r.csv\n", out.String())
}
