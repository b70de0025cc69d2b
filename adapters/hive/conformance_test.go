package hive_test

import (
	"testing"

	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/adapters/hive"
	"github.com/vqload/vqload/adapters/hiveserver/hivetest"
)

func subject() adaptertest.Subject {
	s := hivetest.Subject(hive.Adapter())
	s.Refuses = append(s.Refuses, adaptertest.YearBefore1400, adaptertest.YearBefore1583)
	return s
}

// newHive has Spark stand in for Hive. It reads through Hive's own Parquet SerDe, and not Spark's reader.
func newHive(t *testing.T) *hivetest.Server {
	s := hivetest.NewServer(t, subject())
	s.Client.Settings = map[string]string{"spark.sql.hive.convertMetastoreParquet": "false"}
	s.Config.URI += "?spark.sql.hive.convertMetastoreParquet=false"
	return s
}

func TestConformance(t *testing.T) { adaptertest.Run(t, newHive(t).Subject) }

func TestElsewhere(t *testing.T) { adaptertest.RunElsewhere(t, subject()) }

func TestNewPartitionedTables(t *testing.T) { newHive(t).CheckNewPartitionedTables(t) }
