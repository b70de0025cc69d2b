package main

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// shape is a kind of table.
type shape struct {
	name   string
	schema string
	// share is its rows for each row of lineitem.
	share float64
	row   func(r *row)
}

// row builds one line of CSV.
type row struct {
	*rand.Rand
	number int
	line   []byte
}

func (r *row) add(format string, arguments ...any) {
	r.line = append(fmt.Appendf(r.line, format, arguments...), ',')
}

func (r *row) null() { r.line = append(r.line, ',') }

func (r *row) text(text string) {
	if strings.ContainsAny(text, ",\"\n") {
		text = worker.Enclose(text, `"`)
	}
	r.line = append(append(r.line, text...), ',')
}

func (r *row) date(days int) { r.line = append(column.AppendDate(r.line, int64(days)), ',') }

func (r *row) cents(cents int) { r.add("%d.%02d", cents/100, cents%100) }

func (r *row) pick(choices ...string) string { return choices[r.IntN(len(choices))] }

// words returns text of about so many bytes.
func (r *row) words(vocabulary []string, length int) string {
	var text strings.Builder
	for text.Len() < length {
		text.WriteString(r.pick(vocabulary...))
		text.WriteByte(' ')
	}
	return strings.TrimSpace(text.String())
}

func (b *bench) columns(s shape) column.Schema {
	schema, err := column.ParseSchema(s.schema)
	b.must(err)
	return schema
}

// input returns the path of an input, which is made on first use.
func (b *bench) input(name string, create func(path string)) string {
	path := filepath.Join(b.folder, fmt.Sprintf("%d-%s", b.rows, name))
	if _, err := os.Stat(path); err != nil {
		unfinished := filepath.Join(b.folder, "unfinished-"+name)
		b.must(os.RemoveAll(unfinished))
		create(unfinished)
		b.must(os.Rename(unfinished, path))
	}
	return path
}

func (b *bench) count(s shape) int { return max(1, int(s.share*float64(b.rows)+0.5)) }

// csv returns a shape's file.
func (b *bench) csv(s shape) string {
	return b.input(s.name+".csv", func(path string) { b.writeCSV(path, s, 0, b.count(s)) })
}

func (b *bench) writeCSV(path string, s shape, first, rows int) {
	b.writeFile(path, func(out io.Writer) {
		fmt.Fprintln(out, strings.Join(b.columns(s).Names(), ","))
		r := &row{Rand: rand.New(rand.NewPCG(uint64(first), uint64(rows)))}
		for r.number = first; r.number < first+rows; r.number++ {
			r.line = r.line[:0]
			s.row(r)
			r.line[len(r.line)-1] = '\n'
			_, err := out.Write(r.line)
			b.must(err)
		}
	})
}

func (b *bench) writeFile(path string, write func(io.Writer)) {
	file, err := os.Create(path)
	b.must(err)
	out := bufio.NewWriterSize(file, 1<<20)
	write(out)
	b.must(out.Flush())
	b.must(file.Close())
}

// scaled is the same shape at another size.
func (s shape) scaled(name string, factor float64) shape {
	s.name, s.share = name, s.share*factor
	return s
}
