package sqlserver

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

func TestSourceIsReadInOneState(t *testing.T) {
	const (
		byStatement, byTransaction = "READ_COMMITTED_SNAPSHOT", "ALLOW_SNAPSHOT_ISOLATION"

		snapshot, serializable = setLevel + "SNAPSHOT\n", setLevel + "SERIALIZABLE\n"
		touch                  = "BEGIN TRANSACTION\nSELECT TOP (1) 1 FROM [dbo].[t]"
		lock                   = "SET LOCK_TIMEOUT 2000\n" + touch + " WITH (TABLOCK, HOLDLOCK)\n"
		whole                  = "SELECT [k] FROM [dbo].[t]"
		bounds                 = "SELECT MIN([k]), MAX([k]) FROM [dbo].[t]\n"
		ranges                 = bounds + whole + " WHERE [k] < 2 OR [k] IS NULL\n" + whole + " WHERE [k] >= 2"
		elsewhere              = "SELECT k FROM [h r]..t"
	)
	for name, c := range map[string]struct {
		options, view, query, split, refuse string
		want                                string
		writersWait                         bool
		refusal                             uint32
	}{
		"defaults":           {want: serializable + whole, writersWait: true},
		"by statement":       {options: byStatement, want: whole},
		"by transaction":     {options: byTransaction, want: snapshot + whole},
		"replica":            {options: "READ_ONLY", want: whole},
		"query":              {options: byStatement, query: "SELECT t.k FROM dbo.t", want: "SELECT t.k FROM dbo.t"},
		"query of another":   {options: byStatement, query: elsewhere, want: serializable + elsewhere, writersWait: true},
		"view of another":    {options: byTransaction, view: elsewhere, want: serializable + whole, writersWait: true},
		"ranges under locks": {options: byStatement, split: "k", want: strings.Repeat(lock, 3) + ranges, writersWait: true},
		"ranges of one time": {options: byTransaction, split: "k", want: lock + strings.Repeat(snapshot+touch+"\n", 2) + ranges},
		"linked server":      {options: byTransaction, refuse: whole, refusal: 7420, want: snapshot + whole + "\n" + serializable + whole},
		"writer in the way":  {options: byTransaction, split: "k", refuse: "TABLOCK", want: lock + snapshot + whole},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEndpoint(t, "k int")
			e.options, e.view, e.refuse, e.result = c.options, c.view, c.refuse, metadata(e.table)
			e.refuseOnceAs = c.refusal
			from := adapters.Relation{SQL: c.query}
			if c.query == "" {
				from.Table.Name = "t"
			}
			set := map[string]string{}
			if c.split != "" {
				set["split_column"] = c.split
			}
			source, err := e.open(t).Read(t.Context(), from, workertest.Settings(t, "sqlserver", set))
			require.NoError(t, err)
			require.Equal(t, c.writersWait, strings.Contains(strings.Join(source.Info().Notices, ""), byTransaction))

			scan, err := source.Scan(t.Context(), pipeline.ScanOptions{Readers: 2})
			require.NoError(t, err)
			defer scan.Close()
			reader, err := scan.NewReader(t.Context())
			require.NoError(t, err)
			defer reader.Close()
			for _, err := reader.NextPart(t.Context()); err == nil; _, err = reader.NextPart(t.Context()) {
				require.NoError(t, reader.ReadPart(t.Context(), nil))
			}
			script, _ := e.script()
			require.Equal(t, c.want, script)
		})
	}
}
