package hivetest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// Server is a database of the test's own on the Spark Thrift Server, which also stands in for Hive and Impala.
type Server struct {
	adaptertest.Subject
	Client
}

// Subject returns what the engines behind a HiveServer2 have in common.
func Subject(adapter adapters.Adapter) adaptertest.Subject {
	return adaptertest.Subject{
		Adapter: adapter, ListTables: "SHOW TABLES", Parallel: true,
		Can: adaptertest.Capabilities{
			AddColumns: true, Read: true, Delegate: true, Recover: true, Lengths: true, CountsRemoved: true, SeesChanges: true,
		},
		Refuses: []adaptertest.Trait{
			adaptertest.DecimalNotFinite, adaptertest.DecimalPast38, adaptertest.InfiniteMoment, adaptertest.YearBC,
			adaptertest.YearPast9999,
		},
	}
}

// NewServer connects a subject to a new database.
func NewServer(t *testing.T, subject adaptertest.Subject) *Server {
	t.Helper()
	spark := engines.Spark(t)
	s := &Server{Subject: subject, Client: Client{Host: spark.Host, Port: spark.Port, User: spark.User}}
	s.UseNew(t, engines.UniqueName("hive"))
	s.Config = adapters.Config{URI: spark.URI(s.Schema), User: spark.User}
	s.Stage, s.Subject.Query = engines.HDFS(t).NewFolder(t), s.Client.Query
	return s
}

// Text returns the rows of a query as fmt prints them.
func (s *Server) Text(t testing.TB, query string) string { return fmt.Sprint(s.Client.Query(t, query)) }

// Table names a new table.
func (s *Server) Table(t *testing.T) *adaptertest.Table {
	return adaptertest.NewTable(t, s.Subject, adaptertest.Open(t, s.Subject))
}

// CheckNewPartitionedTables makes a partitioned table, and appends to it.
func (s *Server) CheckNewPartitionedTables(t *testing.T) {
	// Through Hive's SerDe, Spark fails on any NULL partition, whoever wrote it.
	s.Client.Settings = nil
	const null = workertest.Null
	const schema = "day localdate, name text, id long"
	table, loaded := s.Table(t), workertest.Rows{{"2020-01-01", "007", "1"}, {null, null, "2"}}
	table.Load(pipeline.Create, schema, loaded, adaptertest.Set("partition_by", "name,day"))
	table.Load(pipeline.Append, "id long, name text", workertest.Rows{{"3", "x"}, {"4", ""}}, adaptertest.Set("max_errors", "1"))
	// The partition columns have moved to the end, so the file's order is not the table's.
	err := table.Try(pipeline.Append, "column1 text, column2 text, column3 text",
		workertest.Rows{{null, "007", null}}, adaptertest.Set("header", "false"))
	require.ErrorContains(t, err, "name its 3 columns with --schema")
	table.Holds(schema, append(loaded, []string{null, "x", "3"}))
	require.Contains(t, s.Text(t, "SHOW PARTITIONS "+table.SQL()), "name=007/day=2020-01-01")
}
