package properties

import (
	"math"
	"runtime"
	"strings"
)

// Codec is a Parquet page compression.
type Codec string

// The codecs that the Parquet worker writes.
const (
	Uncompressed Codec = "off"
	Snappy       Codec = "snappy"
	Gzip         Codec = "gzip"
	LZO          Codec = "lzo"
	Zstd         Codec = "zstd"
)

// The properties of the delimited-file insert worker.
var (
	Encoding = declare(charset(), Declaration{
		Key: delimitedGroup + "encoding", Default: "UTF-8",
		Help: "Encoding of staged delimited files. UTF-16 is big-endian with a byte order mark.",
	})
	FieldSeparator = declare(separator(), Declaration{
		Key: delimitedGroup + "fieldSeparator", Default: `\u001E`,
		Help: "Separates the fields of a row.",
	})
	QuoteCharacter = declare(character(), Declaration{
		Key: delimitedGroup + "quoteCharacter", Default: `\u001F`,
		Help: "Encloses a value, and is doubled inside one.",
	})
	RowSeparator = declare(separator(), Declaration{
		Key: delimitedGroup + "rowSeparator", Default: `\u001E` + platformLineEnd(),
		Help: "Ends a row.",
	})
)

// DelimitedIsSet reports whether a user set any delimited-file property.
func DelimitedIsSet(s *Settings) bool {
	return Encoding.IsSet(s) || FieldSeparator.IsSet(s) || QuoteCharacter.IsSet(s) || RowSeparator.IsSet(s)
}

// InStatement returns the keys of those properties that the statement itself gave.
func InStatement(s *Settings, among ...*Declaration) (keys []string) {
	for _, d := range among {
		if s.value(d).Level == FromStatement {
			keys = append(keys, strings.TrimPrefix(d.Key, Prefix))
		}
	}
	return keys
}

func platformLineEnd() string {
	if runtime.GOOS == "windows" {
		return `\r\n`
	}
	return `\n`
}

// The properties of the Parquet insert worker.
var (
	Compression = declare(oneOf(Uncompressed, Snappy, Gzip, LZO, Zstd), Declaration{
		Key: parquetGroup + "parquet.compression", Default: string(Snappy),
		Help: "Compression of Parquet files.",
	})
	DecimalPrecision = declare(number(1, 38), Declaration{
		Key: parquetGroup + "decimal.parquet.decimal.precision", Default: "38",
		Help: "Precision of a decimal whose source type has none.",
	})
	DecimalScale = declare(number(0, 38), Declaration{
		Key: parquetGroup + "decimal.parquet.decimal.scale", Default: "20", Values: "0 to the precision",
		Help: "Scale of a decimal whose source type has none.",
	})
	RowGroupSize = declare(byteSize("", 1<<30), Declaration{
		Key: ownGroup + "parquet.rowGroupSize", Default: "16MiB", Alias: "parquet_row_group_size",
		Help: "How much source data goes into one Parquet row group.",
	})
)

// FileSize holds for the files of both workers.
var FileSize = declare(byteSize("AUTO", math.MaxInt64), Declaration{
	Key: ownGroup + "fileSize", Default: "AUTO", Alias: "file_size",
	Help: "Size at which a staged file is closed and the next one begun. " +
		"AUTO is a sixteenth of the source, from 32 MiB (128 MiB on a remote store) to 512 MiB.",
})
