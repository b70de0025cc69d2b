package hive

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/adapters"
)

// table describes a table that exists.
type table struct {
	adapters.Table
	partitions []string
	// hasTransforms is how Hive and Impala tell that an Iceberg table is partitioned.
	hasTransforms bool
	// details are the other rows of DESCRIBE FORMATTED, in lower case but for
	// the location and the comment.
	details map[string]string
}

// find returns nil for a table that does not exist.
func (s session) find(ctx context.Context, name adapters.TableName) (*table, error) {
	if exists, err := s.Exists(ctx, name); err != nil || !exists {
		return nil, err
	}
	return s.describe(ctx, name)
}

func (s session) describe(ctx context.Context, name adapters.TableName) (*table, error) {
	rows, err := s.Rows(ctx, "DESCRIBE FORMATTED "+name.SQL(s))
	if err != nil {
		return nil, err
	}
	return s.readDescription(rows), nil
}

// readDescription reads the report of any of the engines. It has the columns,
// then sections under headings that start with #.
func (e Engine) readDescription(rows [][]string) *table {
	t, section := &table{details: map[string]string{}}, ""
	for _, row := range rows {
		name, value := strings.TrimSpace(row[0]), strings.TrimSpace(row[1])
		switch {
		case name == "# col_name", value == "" && !strings.HasPrefix(name, "#"):
		case value == "":
			section = name
		case section == "", section == "# Partition Information":
			t.addColumn(e, name, value, section != "")
		case section == "# Partition Transform Information":
			t.hasTransforms = true
		case name == "":
			// Hive and Impala list a table's properties one column further right.
			t.addDetail(value, row[2])
		case section == "# Storage Information", strings.HasPrefix(section, "# Detailed"):
			t.addDetail(strings.TrimSuffix(name, ":"), value)
		}
	}
	return t
}

func (t *table) addColumn(e Engine, name, typeName string, isPartition bool) {
	if isPartition {
		t.partitions, t.Reordered = append(t.partitions, name), true
	}
	// Spark lists the partition columns twice.
	if !slices.Contains(t.Columns.Names(), name) {
		t.Columns = append(t.Columns, e.column(name, typeName))
	}
}

func (t *table) addDetail(name, value string) {
	name, value = strings.ToLower(name), strings.TrimSpace(value)
	if name != "location" && name != "comment" {
		value = strings.ToLower(value)
	}
	if _, found := t.details[name]; !found {
		t.details[name] = value
	}
}

func (t *table) location() string { return t.details["location"] }
func (t *table) kind() string     { return cmp.Or(t.details["type"], t.details["table type"]) }
func (t *table) isView() bool     { return strings.Contains(t.kind(), "view") }

// isExternal is true of a table whose folder is its user's choice. Hive 3 also
// makes external tables of managed ones that are not transactional.
func (t *table) isExternal() bool {
	return strings.HasPrefix(t.kind(), "external") && t.details["translated_to_external"] != "true"
}

// hasSerDe is false of Spark's own kind of table, which refuses LOAD DATA.
func (t *table) hasSerDe() bool { return cmp.Or(t.details["provider"], "hive") == "hive" }

func (t *table) isBucketed() bool {
	buckets, _ := strconv.Atoi(t.details["num buckets"])
	return buckets > 0
}

// The formats that keep every value.
const (
	formatParquet = "parquet"
	formatORC     = "orc"
	formatDelta   = "delta"
	formatIceberg = "iceberg"
)

func (t *table) format() string {
	if !t.hasSerDe() {
		return t.details["provider"]
	}
	// Hudi's classes have the names of formats in them too, and take no plain files.
	switch class := cmp.Or(t.details["storage_handler"], t.details["inputformat"]); {
	case t.details["table_type"] == formatIceberg, strings.HasPrefix(class, "org.apache.iceberg."):
		return formatIceberg
	case strings.HasSuffix(class, ".mapredparquetinputformat"):
		return formatParquet
	case strings.HasSuffix(class, ".orcinputformat"):
		return formatORC
	default:
		return class
	}
}

// isTransactional is true of the tables that commit a statement in one step,
// and whose files are not ours to move.
func (t *table) isTransactional() bool {
	return t.format() == formatDelta || t.format() == formatIceberg || t.details["transactional"] == "true"
}

// keptProperties spells the comment and the properties of a table, which
// CREATE TABLE LIKE leaves out except on Impala.
func (s session) keptProperties(ctx context.Context, name adapters.TableName, t *table) (string, error) {
	if s.Engine == Impala {
		return "", nil
	}
	rows, err := s.Rows(ctx, "SHOW TBLPROPERTIES "+name.SQL(s))
	kept := map[string]string{}
	if s.Engine == Hive {
		kept["transactional"] = "false"
	}
	if comment := t.details["comment"]; comment != "" {
		kept["comment"] = comment
	}
	// These are the server's own, or describe the old files.
	derived := regexp.MustCompile(`^(spark\.sql\.|option\.|last_modified_|transient_lastDdlTime$|num(Files|Rows|Partitions)|totalSize$|rawDataSize$|COLUMN_STATS|EXTERNAL$|TRANSLATED_TO)`)
	for _, row := range rows {
		if key := strings.TrimSpace(row[0]); key != "" && !derived.MatchString(key) {
			kept[key] = row[1]
		}
	}
	if len(kept) == 0 {
		return "", err
	}
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(kept)) {
		pairs = append(pairs, s.Literal(key)+" = "+s.Literal(kept[key]))
	}
	return fmt.Sprintf(" TBLPROPERTIES (%s)", strings.Join(pairs, ", ")), err
}
