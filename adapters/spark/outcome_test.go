package spark_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// The conformance suite has the plain table, whose files are counted without Spark.
func TestAReplaceSaysHowManyRowsItRemoved(t *testing.T) {
	s := newSpark(t)
	for _, definition := range []string{"USING PARQUET PARTITIONED BY (name)", "STORED AS PARQUET LOCATION '" + s.Stage + "/external'"} {
		table := s.Table(t)
		s.Client.Query(t, "CREATE TABLE "+table.SQL()+" (id bigint, name string) "+definition)
		s.Client.Query(t, "INSERT INTO "+table.SQL()+" VALUES (1, 'a'), (2, 'b')")
		result, err := table.Execute(t.Context(), workertest.Source(t, pairs, rows{{"3", "c"}}), pipeline.Replace)
		require.NoError(t, err, definition)
		require.Equal(t, new(int64(2)), result.Removed, definition)
		table.Holds(pairs, rows{{"3", "c"}})
	}
}

func TestAnAppendFailsWhenItsStagedFilesVanish(t *testing.T) {
	s := newSpark(t)
	s.Stage = t.TempDir()
	table := s.Table(t)
	s.Client.Query(t, "CREATE TABLE "+table.SQL()+" (id bigint, name string) USING PARQUET PARTITIONED BY (name)")
	err := table.Try(pipeline.Append, pairs, rows{{"1", "a"}}, adaptertest.Watch(func(trace pipeline.Trace) error {
		if trace.Receipt == "" {
			return nil
		}
		staged, err := filepath.Glob(filepath.Join(s.Stage, "*", "*.parquet"))
		for _, file := range staged {
			err = errors.Join(err, os.Remove(file))
		}
		return err
	}))
	require.Error(t, err)
	table.Holds(pairs, nil)
}

func TestANewTableIsRefusedWhileASwapIsHalfDone(t *testing.T) {
	s := newSpark(t)
	table, unrelated := s.Table(t), s.Table(t)
	tag := lake.TagFor(table.Name, pipeline.NewTag())
	for _, name := range []string{lake.Work(table.Name, tag).Name, lake.Aside(table.Name, tag).Name} {
		s.Client.Query(t, "CREATE TABLE "+name+" (id bigint, name string) USING PARQUET")
	}
	err := table.Try(pipeline.Append, pairs, rows{{"1", "a"}})
	require.True(t, worker.HasCode(err, worker.CodeRefused), err)
	require.ErrorContains(t, err, tag+"_old")
	unrelated.Load(pipeline.Append, pairs, rows{{"1", "a"}})
}
