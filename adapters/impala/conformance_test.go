package impala_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/adapters/hiveserver/hivetest"
	"github.com/vqload/vqload/adapters/impala"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

func subject() adaptertest.Subject {
	s := hivetest.Subject(impala.Adapter())
	s.Can.Lengths, s.RefusesTimestamps = false, []adaptertest.Trait{adaptertest.YearBefore1400}
	return s
}

// newImpala has Spark stand in for Impala, whose statements it also takes.
func newImpala(t *testing.T) *hivetest.Server {
	s := hivetest.NewServer(t, subject())
	s.Config.URI += "?set:hiveconf:spark.sql.datetime.java8API.enabled=true;set:hiveconf:hive.exec.dynamic.partition.mode=nonstrict"
	return s
}

func TestConformance(t *testing.T) { adaptertest.Run(t, newImpala(t).Subject) }

func TestElsewhere(t *testing.T) { adaptertest.RunElsewhere(t, subject()) }

func TestNewPartitionedTables(t *testing.T) { newImpala(t).CheckNewPartitionedTables(t) }

const pairs = "id long, name text"

// The grammar is that of Impala's SQL reference.
func TestImpalaStatementsFollowItsGrammar(t *testing.T) {
	grammar := strings.NewReplacer(
		"<table>", "`\\w+`\\.`\\w+`", "<name>", "`\\w+`", "<path>", "'[^']+'",
		"<columns>", "\\((`\\w+` (bigint|string|timestamp|decimal\\(\\d+,\\d+\\))(, )?)+\\)",
	).Replace(`^(` + strings.Join([]string{
		`CREATE (EXTERNAL )?TABLE <table> <columns>( PARTITIONED BY <columns>)? STORED AS PARQUET( LOCATION <path>)?( TBLPROPERTIES \('\w+' = '\w+'\))?`,
		`CREATE TABLE <table> LIKE <table>`,
		`ALTER TABLE <table> (RENAME TO <table>|ADD COLUMNS <columns>)`,
		`LOAD DATA INPATH <path> (OVERWRITE )?INTO TABLE <table>`,
		`INSERT (INTO|OVERWRITE) TABLE <table>( PARTITION \(<name>\))? SELECT .+ FROM .+`,
		`REFRESH <table>`,
		`SELECT count\(\*\) FROM <table>`,
	}, "|") + `)$`)
	s := newImpala(t)
	table := s.Table(t)
	table.Load(pipeline.Create, pairs, nil)
	var all []string
	for mode, schema := range map[pipeline.Mode]string{
		pipeline.Append: "name text, at timestamp, id long", pipeline.Replace: pairs, pipeline.Recreate: "fee decimal(9,2), name text(3)",
	} {
		options := []adaptertest.Option{adaptertest.Set("dry_run", "true"), adaptertest.Set("add_columns", "true")}
		if mode == pipeline.Recreate {
			options = append(options, adaptertest.Set("partition_by", "name"))
		}
		result, err := table.Execute(t.Context(), workertest.Source(t, schema, nil), mode, options...)
		require.NoError(t, err)
		all = append(all, result.Statements...)
	}
	for _, statement := range all {
		require.Regexp(t, grammar, statement)
	}
	// Impala reads the columns of a file by position, so they go in the table's order.
	require.Contains(t, strings.Join(all, "\n"), "SELECT `id`, `name`, `at` FROM")
	require.Contains(t, all, "REFRESH `"+s.Schema+"`."+table.SQL())
}
