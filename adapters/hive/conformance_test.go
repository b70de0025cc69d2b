package hive_test

import (
	"fmt"
	"testing"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/adapters/hive"
	"github.com/vqload/vqload/adapters/hive/hivetest"
	"github.com/vqload/vqload/test/engines"
)

// server is a database of the test's own on the Spark Thrift Server.
type server struct {
	adaptertest.Subject
	hivetest.Client
}

func newServer(t *testing.T, adapter adapters.Adapter) *server {
	t.Helper()
	spark := engines.Spark(t)
	s := &server{Client: hivetest.Client{Host: spark.Host, Port: spark.Port, User: spark.User}}
	s.UseNew(t, engines.UniqueName("hive"))
	s.Subject = subjectOf(adapter)
	s.Config = adapters.Config{URI: spark.URI(s.Schema), User: spark.User}
	s.Stage, s.Subject.Query = engines.HDFS(t).NewFolder(t), s.Client.Query
	return s
}

func subjectOf(adapter adapters.Adapter) adaptertest.Subject {
	s := adaptertest.Subject{
		Adapter: adapter, ListTables: "SHOW TABLES", Parallel: true,
		Can: adaptertest.Capabilities{
			AddColumns: true, Read: true, Delegate: true, Recover: true, Lengths: true, CountsRemoved: true, SeesChanges: true,
		},
		Refuses: []adaptertest.Trait{
			adaptertest.DecimalNotFinite, adaptertest.DecimalPast38, adaptertest.InfiniteMoment, adaptertest.YearBC, adaptertest.YearPast9999,
		},
	}
	switch adapter.Name {
	case "spark":
		s.Can.Defaults = true
	case "hive":
		s.Refuses = append(s.Refuses, adaptertest.YearBefore1400, adaptertest.YearBefore1583)
	case "impala":
		s.Can.Lengths, s.RefusesTimestamps = false, []adaptertest.Trait{adaptertest.YearBefore1400}
	}
	return s
}

func (s *server) text(t testing.TB, query string) string { return fmt.Sprint(s.Client.Query(t, query)) }

func (s *server) table(t *testing.T) *adaptertest.Table {
	return adaptertest.NewTable(t, s.Subject, adaptertest.Open(t, s.Subject))
}

func newSpark(t *testing.T) *server { return newServer(t, hive.SparkAdapter()) }

// newHive reads through Hive's own Parquet SerDe, and not Spark's reader.
func newHive(t *testing.T) *server {
	s := newServer(t, hive.Adapter())
	s.Client.Settings = map[string]string{"spark.sql.hive.convertMetastoreParquet": "false"}
	s.Config.URI += "?spark.sql.hive.convertMetastoreParquet=false"
	return s
}

// newImpala has Spark stand in for Impala, whose statements it also takes.
func newImpala(t *testing.T) *server {
	s := newServer(t, hive.ImpalaAdapter())
	s.Config.URI += "?set:hiveconf:spark.sql.datetime.java8API.enabled=true;set:hiveconf:hive.exec.dynamic.partition.mode=nonstrict"
	return s
}

func TestSpark(t *testing.T)  { adaptertest.Run(t, newSpark(t).Subject) }
func TestHive(t *testing.T)   { adaptertest.Run(t, newHive(t).Subject) }
func TestImpala(t *testing.T) { adaptertest.Run(t, newImpala(t).Subject) }

func TestElsewhere(t *testing.T) {
	for _, adapter := range []adapters.Adapter{hive.SparkAdapter(), hive.Adapter(), hive.ImpalaAdapter()} {
		t.Run(adapter.Name, func(t *testing.T) { adaptertest.RunElsewhere(t, subjectOf(adapter)) })
	}
}
