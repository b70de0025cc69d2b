package catalog

import (
	"slices"
	"strconv"

	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// The source type properties that size a column.
const (
	typeIDKey   = "sourcetypeid"
	sizeKey     = "sourcetypesize"
	decimalsKey = "sourcetypedecimals"
)

// SourceType picks the source type properties from a column's attributes.
func SourceType(attributes syntax.Options) (found map[string]string) {
	for _, key := range []string{typeIDKey, sizeKey, decimalsKey} {
		option, given := attributes.Find(key)
		if given {
			if found == nil {
				found = map[string]string{}
			}
			found[key] = option.Value
		}
	}
	return found
}

// SizedBy gives an unsized decimal or text the size of its source type.
func SizedBy(t column.Type, source map[string]string) column.Type {
	// What Denodo writes for text of any length.
	const unbounded = 65535
	size, _ := strconv.Atoi(source[sizeKey])
	scale, err := strconv.Atoi(source[decimalsKey])
	// The codes of CHAR, VARCHAR, NCHAR and NVARCHAR in java.sql.Types.
	isVarchar := slices.Contains([]string{"1", "12", "-15", "-9"}, source[typeIDKey])
	switch {
	case size <= 0:
	case t == column.Type{Kind: column.Decimal} && err == nil && 0 <= scale && scale <= size && size <= column.MaxPrecision:
		return column.DecimalType(size, scale)
	case t == column.Type{Kind: column.Text} && isVarchar && size < unbounded:
		t.Length = size
	}
	return t
}
