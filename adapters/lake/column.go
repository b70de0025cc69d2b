package lake

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/worker/column"
)

const (
	nativePrefix = "lake:"
	// maxVarchar is the longest varchar of a Hive metastore.
	maxVarchar  = 65535
	microDigits = 6
)

// Column describes a column by the engine's name for its type. A type that
// has no equal here, such as an array, is text.
func Column(name, typeName string) column.Column {
	col := column.Column{Name: name, Native: nativePrefix + typeName}
	col.Type, _ = parseType(typeName)
	// Text with a native type counts as text that the engine may reformat, which plain text is not.
	base, _ := cutSize(typeName)
	if base == "varchar" || base == "string" {
		col.Native = ""
	}
	return col
}

// Native returns the type that Column was given, or "" for plain text and for
// a column from elsewhere.
func Native(col column.Column) string {
	typeName, isOurs := strings.CutPrefix(col.Native, nativePrefix)
	if !isOurs {
		return ""
	}
	return typeName
}

// cutSize splits "timestamp(3) with time zone" into its name and the 3.
func cutSize(typeName string) (name, size string) {
	before, rest, _ := strings.Cut(strings.ToLower(typeName), "(")
	size, after, _ := strings.Cut(rest, ")")
	return before + after, size
}

func parseType(typeName string) (t column.Type, known bool) {
	switch name, size := cutSize(typeName); name {
	case "char", "varchar":
		length, _ := strconv.Atoi(size)
		if length == math.MaxInt32 {
			length = 0
		}
		return column.Type{Kind: column.Text, Length: length}, true
	case "time", "timestamp", "timestamp with time zone":
		typeName = name
	case "timestamp_ntz":
		typeName = "timestamp"
	}
	t, err := column.ParseType(typeName)
	if err != nil {
		return column.Type{Kind: column.Text}, false
	}
	return t, true
}

// IsForeign reports whether a column is text only because vqload has no equal type.
func IsForeign(col column.Column) bool {
	_, known := parseType(Native(col))
	return !known && Native(col) != ""
}

// IsNested is true of arrays, maps and structures.
func IsNested(col column.Column) bool {
	isOne := func(prefix string) bool { return strings.HasPrefix(strings.ToLower(Native(col)), prefix) }
	return slices.ContainsFunc([]string{"array", "map", "row", "struct"}, isOne)
}

// narrowing returns the test of a column that holds less than its Type, or nil.
func narrowing(col column.Column) column.Test {
	name, size := cutSize(Native(col))
	switch name {
	case "tinyint":
		return column.Within(math.MinInt8, math.MaxInt8, "is too large for a tinyint; widen the column")
	case "smallint":
		return column.Within(math.MinInt16, math.MaxInt16, "is too large for a smallint; widen the column")
	case "time", "timestamp", "timestamp with time zone":
		digits, err := strconv.Atoi(size)
		if err == nil && digits < microDigits {
			return column.FractionDigits(digits)
		}
	}
	return nil
}

// ForMetastore returns the column that a Hive metastore holds the values in. Its
// name is in lower case, a time becomes text, and a timestamptz becomes its time in UTC.
func ForMetastore(col column.Column) column.Column {
	col.Name, col.Native, col.NotNull = strings.ToLower(col.Name), "", false
	switch t := col.Type; {
	case t.Kind == column.Time, t.Kind == column.Text && t.Length > maxVarchar:
		col.Type = column.Type{Kind: column.Text}
	case t.Kind == column.Blob:
		col.Type.Length = 0
	case t.Kind == column.TimestampTZ:
		col.Type.Kind = column.Timestamp
	}
	return col
}
