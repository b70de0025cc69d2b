package main

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	parquetFile = "out.parquet"
	codecKey    = "HdfsInsertWorker.parquet.compression="
)

func (b *bench) fileJobs() []job {
	var jobs []job
	for _, s := range slices.Concat(headlineShapes, otherShapes) {
		goal := 2.0
		if s.name == lineitem.name {
			goal = 3
		}
		jobs = append(jobs, job{"CSV to Parquet: " + s.name, goal, func() []contender {
			return append(b.toParquet(s, b.csv(s), "snappy"), b.pyarrow(s, b.csv(s), "snappy"))
		}})
	}
	jobs = append(jobs, job{"CSV to Parquet: 5,000 files", 2, func() []contender { return b.toParquet(lineitem, b.smallFiles(), "snappy") }})
	for _, s := range headlineShapes {
		jobs = append(jobs, job{"CSV to Parquet, inferred: " + s.name, 2, func() []contender {
			input := b.csv(s)
			return []contender{
				b.ours(s, input, parquetFile),
				b.duckDB(s, fmt.Sprintf("read_csv('%s')", input), parquetFile, "COMPRESSION snappy"),
				b.polars(s, fmt.Sprintf("scan_csv(%q, try_parse_dates=True)", input), parquetFile, "snappy"),
			}
		}})
	}
	for _, codec := range []string{"off", "gzip", "zstd"} {
		jobs = append(jobs, job{"CSV to Parquet, codec " + codec, 1, func() []contender { return b.toParquet(lineitem, b.csv(lineitem), codec) }})
	}
	for _, s := range headlineShapes {
		jobs = append(jobs,
			job{"Parquet to CSV: " + s.name, 1.5, func() []contender { return b.fromParquet(s, "out.csv", "HEADER", "snappy") }},
			job{"Parquet to Parquet, zstd: " + s.name, 1.5, func() []contender { return b.fromParquet(s, parquetFile, "COMPRESSION zstd", "zstd") }})
	}
	return append(jobs,
		job{"Gzip CSV to Parquet", 1, func() []contender {
			return b.toParquet(lineitem, b.recoded("lineitem.csv.gz", func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }), "snappy")
		}},
		job{"UTF-16 CSV to Parquet", 1, b.fromUTF16},
		job{"Long separator to Parquet", 1, b.fromLongSeparator},
		job{"Standard input to Parquet", 1, b.fromStandardInput},
	)
}

func (b *bench) thousand() shape { return lineitem.scaled("thousand", 1000/float64(b.rows)) }

func (b *bench) toParquet(s shape, input, codec string) []contender {
	theirs := codec
	if codec == "off" {
		theirs = "uncompressed"
	}
	return []contender{
		b.ours(s, input, parquetFile, "--schema", s.schema, "--set", codecKey+codec),
		b.duckDB(s, b.duckRead(s, input), parquetFile, "COMPRESSION "+theirs),
		b.polars(s, b.polarsScan(s, input), parquetFile, theirs),
	}
}

func (b *bench) smallFiles() string {
	const files = 5000
	return filepath.Join(b.input("small-files", func(folder string) {
		b.must(os.Mkdir(folder, 0o755))
		rows := max(1, b.rows/3/files)
		for i := range files {
			b.writeCSV(filepath.Join(folder, fmt.Sprintf("%04d.csv", i)), lineitem, i*rows, rows)
		}
	}), "*.csv")
}

// recoded is lineitem through a filter.
func (b *bench) recoded(name string, filter func(io.Writer) io.WriteCloser) string {
	return b.input(name, func(path string) {
		b.writeFile(path, func(out io.Writer) {
			in, err := os.Open(b.csv(lineitem))
			b.must(err)
			defer in.Close()
			filtered := filter(out)
			_, err = io.Copy(filtered, in)
			b.must(err)
			b.must(filtered.Close())
		})
	})
}

func (b *bench) fromUTF16() []contender {
	input := b.recoded("utf16.csv", func(w io.Writer) io.WriteCloser {
		return transform.NewWriter(w, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder())
	})
	return []contender{
		b.ours(lineitem, input, parquetFile, "--schema", lineitem.schema),
		b.duckDB(lineitem, b.duckRead(lineitem, input, "encoding = 'utf-16'"), parquetFile, "COMPRESSION snappy"),
	}
}

func (b *bench) fromLongSeparator() []contender {
	const separator = "|~|"
	input := b.recoded("long-separator.csv", func(w io.Writer) io.WriteCloser { return &separatorSwap{to: w, separator: separator} })
	return []contender{
		b.ours(lineitem, input, parquetFile, "--schema", lineitem.schema, "--delimiter", separator),
		b.duckDB(lineitem, b.duckRead(lineitem, input, "delim = '"+separator+"'"), parquetFile, "COMPRESSION snappy"),
	}
}

// separatorSwap replaces the commas that are not in quotes.
type separatorSwap struct {
	to        io.Writer
	separator string
	quoted    bool
}

func (s *separatorSwap) Write(text []byte) (int, error) {
	var swapped []byte
	for _, c := range text {
		s.quoted = s.quoted != (c == '"')
		if c == ',' && !s.quoted {
			swapped = append(swapped, s.separator...)
		} else {
			swapped = append(swapped, c)
		}
	}
	_, err := s.to.Write(swapped)
	return len(text), err
}

func (*separatorSwap) Close() error { return nil }

func (b *bench) fromStandardInput() []contender {
	piped := func(name string, command func(output string) *exec.Cmd) contender {
		c := b.writer(name, lineitem, parquetFile, command)
		c.run = func() int64 { return b.pipe(exec.Command("cat", b.csv(lineitem)), command(c.output)) }
		return c
	}
	return []contender{
		piped("vqload", func(output string) *exec.Cmd { return b.vqload("load", "-", output, "--schema", lineitem.schema) }),
		piped("DuckDB", b.duckFromPipe),
	}
}

func (b *bench) duckFromPipe(output string) *exec.Cmd {
	return b.duckCommand(fmt.Sprintf("COPY (FROM %s) TO '%s' (COMPRESSION snappy)", b.duckRead(lineitem, "/dev/stdin"), output))
}

// parquet is a file that DuckDB wrote.
func (b *bench) parquet(s shape) string {
	return b.input(s.name+".parquet", func(path string) {
		b.run(b.duckCommand(fmt.Sprintf("COPY (FROM %s) TO '%s' (FORMAT parquet)", b.duckRead(s, b.csv(s)), path)))
	})
}

func (b *bench) fromParquet(s shape, file, options, codec string) []contender {
	input := b.parquet(s)
	return []contender{
		b.ours(s, input, file, "--set", codecKey+codec),
		b.duckDB(s, b.duckRead(s, input), file, options),
		b.polars(s, fmt.Sprintf("scan_parquet(%q)", input), file, codec),
	}
}
