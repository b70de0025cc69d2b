package hive

import (
	"fmt"
	"maps"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// Engine is one member of the family, and its adapters.Dialect.
type Engine string

// The engines.
const (
	Spark      Engine = "Spark"
	Hive       Engine = "Hive"
	Impala     Engine = "Impala"
	Databricks Engine = "Databricks"
)

// speaksSpark is true of the engines with Spark's grammar and types.
func (e Engine) speaksSpark() bool { return e == Spark || e == Databricks }

// Quote implements adapters.Dialect.
func (Engine) Quote(name string) string { return worker.Enclose(name, "`") }

// Literal implements adapters.Dialect. It breaks up ${, which a server would
// take for one of its variables.
func (Engine) Literal(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`, "\r", `\r`, "\x00", `\u0000`, "${", `$\{`).Replace(text) + "'"
}

// TypeName implements adapters.Dialect.
func (e Engine) TypeName(t column.Type) string {
	t = e.adapt(column.Column{Type: t}).Type
	switch {
	case t.Kind == column.Decimal && t.Layout() != column.InSpans:
		return t.String()
	case t.Length > 0:
		return fmt.Sprintf("varchar(%d)", t.Length)
	case t.Kind == column.Timestamp && e.speaksSpark():
		return "timestamp_ntz"
	}
	return map[column.Kind]string{
		column.Int: "int", column.Long: "bigint", column.Float: "float", column.Double: "double", column.Boolean: "boolean",
		column.Decimal: "decimal(38,20)", column.Text: "string", column.Blob: "binary", column.Date: "date",
		column.Timestamp: "timestamp", column.TimestampTZ: "timestamp",
	}[t.Kind]
}

// adapt returns the column that the engine would make.
func (e Engine) adapt(col column.Column) column.Column {
	col = lake.ForMetastore(col, e.speaksSpark())
	col.Native = ""
	if !e.speaksSpark() {
		col.Name = strings.ToLower(col.Name)
	}
	if e == Impala {
		// Impala's varchar counts bytes.
		col.Type.Length = 0
	}
	return col
}

// column describes a column by the engine's name for its type.
func (e Engine) column(name, typeName string) column.Column {
	col := lake.Column(name, typeName)
	if typeName == "timestamp" && e.speaksSpark() {
		col.Type.Kind = column.TimestampTZ
	}
	return col
}

// gregorianYear is the first whole year in which all readers have one calendar.
const gregorianYear = 1583

// firstYear is the first that the engine reads back unchanged.
func (e Engine) firstYear(kind column.Kind) int {
	switch {
	case e == Hive:
		return gregorianYear
	case e == Impala && kind != column.Date:
		return 1400
	}
	return 1
}

// parameters returns the session parameters of a load.
func (e Engine) parameters(settings *properties.Settings) map[string]string {
	parameters := map[string]string{}
	for _, layer := range []map[string]string{e.defaults(), e.broadcast().Parameters(settings), e.fixed()} {
		maps.Copy(parameters, layer)
	}
	return parameters
}

// defaults are the parameters that a load's settings may override.
func (e Engine) defaults() map[string]string {
	switch e {
	case Spark:
		// Outside ANSI mode a number that overflows wraps around, or becomes NULL.
		return map[string]string{"spark.sql.ansi.enabled": "true"}
	case Databricks:
		return map[string]string{"ansi_mode": "true"}
	case Hive:
		// One task may have to write all the partitions that a statement may.
		return map[string]string{"hive.exec.max.dynamic.partitions.pernode": "1000"}
	}
	// Behind a load balancer the next session may be on another coordinator.
	return map[string]string{"SYNC_DDL": "true"}
}

// fixed are the parameters that keep values exact. Hive's are all among those
// that its authorizers let a session set.
func (e Engine) fixed() map[string]string {
	switch e {
	case Spark:
		return map[string]string{
			"spark.sql.session.timeZone": "UTC", "spark.sql.datetime.java8API.enabled": "true", "spark.sql.timestampType": "TIMESTAMP_LTZ",
			"spark.sql.variable.substitute": "false", "spark.sql.parser.escapedStringLiterals": "false", "spark.sql.storeAssignmentPolicy": "ANSI",
			"spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED", "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
			"spark.sql.sources.partitionOverwriteMode": "static", "hive.exec.dynamic.partition.mode": "nonstrict",
			"spark.sql.files.ignoreCorruptFiles": "false", "spark.sql.files.ignoreMissingFiles": "false",
			// Otherwise the server holds a whole result in memory, and is slow to hear a cancel.
			"spark.sql.thriftServer.incrementalCollect": "true", "hive.server2.long.polling.timeout": "250ms",
		}
	case Databricks:
		return map[string]string{"timezone": "UTC"}
	case Hive:
		return map[string]string{
			"hive.variable.substitute": "false", "hive.exec.dynamic.partition.mode": "nonstrict",
			"hive.compute.query.using.stats": "false", "hive.resultset.use.unique.column.names": "false",
			"hive.parquet.timestamp.skip.conversion": "true",
			// Gathering follows the move of the files, so a statement could fail with its rows in place.
			"hive.stats.autogather": "false", "hive.stats.column.autogather": "false",
		}
	}
	return map[string]string{
		"TIMEZONE": "UTC", "PARQUET_ANNOTATE_STRINGS_UTF8": "true",
		// Impala would skip a file that it cannot read, and leave a failed insert's files in a table on S3.
		"ABORT_ON_ERROR": "true", "S3_SKIP_INSERT_STAGING": "false",
	}
}

func (e Engine) broadcast() lake.Broadcast {
	switch e {
	case Hive:
		return lake.Broadcast{Off: map[string]string{"hive.auto.convert.join": "false"}, Threshold: "hive.auto.convert.join.noconditionaltask.size"}
	case Impala:
		return lake.Broadcast{Off: map[string]string{"BROADCAST_BYTES_LIMIT": "1", "DEFAULT_JOIN_DISTRIBUTION_MODE": "SHUFFLE"}, Threshold: "BROADCAST_BYTES_LIMIT"}
	}
	const threshold = "spark.sql.autoBroadcastJoinThreshold"
	return lake.Broadcast{Off: map[string]string{threshold: "-1", "spark.sql.adaptive.autoBroadcastJoinThreshold": "-1"}, Threshold: threshold}
}

// refresh returns the statements after which the engine sees files that were moved.
func (e Engine) refresh(table adapters.TableName) []string {
	switch e {
	case Spark:
		return []string{"REFRESH TABLE " + table.SQL(e)}
	case Impala:
		return []string{"REFRESH " + table.SQL(e)}
	}
	return nil
}
