package delimited

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/storage/local"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

const null = workertest.Null

type (
	Input    = format.Input
	rows     = workertest.Rows
	settings = map[string]string
)

// saved writes files, given as name and content in turn, into a new folder.
func saved(t testing.TB, namesAndContents ...string) []storage.File {
	t.Helper()
	dir := t.TempDir()
	for pair := range slices.Chunk(namesAndContents, 2) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, pair[0]), []byte(pair[1]), 0o600))
	}
	files, err := storage.Expand(t.Context(), storage.Location{Store: local.New(), Path: dir})
	require.NoError(t, err)
	return files
}

// inputOf describes one file, in.csv. An empty schema is inferred.
func inputOf(t testing.TB, text, schema string, given settings) Input {
	t.Helper()
	input := Input{Files: saved(t, "in.csv", text), Settings: workertest.Settings(t, "", given), SpoolDir: t.TempDir()}
	if schema != "" {
		input.Schema = workertest.Schema(t, schema)
	}
	return input
}

func opened(t testing.TB, input Input) pipeline.Source {
	t.Helper()
	source, err := Open(t.Context(), input)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	return source
}

// readInput returns the final schema and the rows, or the first error.
func readInput(ctx context.Context, input Input) (schema string, _ rows, _ error) {
	source, err := Open(ctx, input)
	if err != nil {
		return "", nil, err
	}
	defer source.Close()
	all, err := workertest.Read(ctx, source)
	return source.Info().Schema.String(), all, err
}

// pass is all that one scan gave, in the order of its parts.
type pass struct {
	rows    rows
	faults  []string
	rejects []byte
	bytes   int64
}

func scanned(ctx context.Context, source pipeline.Source, options pipeline.ScanOptions) (pass, error) {
	scan, err := source.Scan(ctx, options)
	if err != nil {
		return pass{}, err
	}
	group, ctx := errgroup.WithContext(ctx)
	var mu sync.Mutex
	var all pass
	parts := map[int]*pass{}
	for range options.Readers {
		group.Go(func() error {
			reader, err := scan.NewReader(ctx)
			for err == nil {
				var index int
				index, err = reader.NextPart(ctx)
				if errors.Is(err, io.EOF) {
					return reader.Close()
				} else if err != nil {
					break
				}
				err = reader.ReadPart(ctx, func(batch *column.Batch) error {
					mu.Lock()
					defer mu.Unlock()
					parts[index] = cmp.Or(parts[index], &pass{})
					if len(batch.Faults) > 0 && all.rejects == nil {
						all.rejects = batch.Origin.(pipeline.Verbatim).AppendRejectHeader(nil)
					}
					parts[index].add(batch)
					return nil
				})
			}
			return err
		})
	}
	err = errors.Join(group.Wait(), scan.Close())
	for _, index := range slices.Sorted(maps.Keys(parts)) {
		p := parts[index]
		all = pass{append(all.rows, p.rows...), append(all.faults, p.faults...), append(all.rejects, p.rejects...), all.bytes + p.bytes}
	}
	return all, err
}

func (p *pass) add(batch *column.Batch) {
	p.bytes += batch.Bytes
	for row := range batch.Rows {
		if at := slices.IndexFunc(batch.Faults, func(f column.Fault) bool { return f.Row == row }); at >= 0 {
			reason := filepath.Base(batch.Origin.Place(row)) + ": " + batch.Faults[at].String()
			p.faults, p.rejects = append(p.faults, reason), batch.Origin.(pipeline.Verbatim).AppendReject(p.rejects, row, reason)
			continue
		}
		var cells []string
		for _, v := range batch.Columns {
			switch {
			case v == nil:
			case v.IsNull(row):
				cells = append(cells, null)
			default:
				cells = append(cells, v.Text(row))
			}
		}
		p.rows = append(p.rows, cells)
	}
}

// written returns a source as one file, with a block for each batch.
func written(t require.TestingT, source pipeline.Source, dialect Dialect) string {
	format, err := NewFormat(source.Info().Schema, dialect)
	require.NoError(t, err)
	var out bytes.Buffer
	file, encoder := format.NewFile(&out), format.NewEncoder()
	require.NoError(t, pipeline.Each(context.Background(), source, func(batch *column.Batch) error {
		_, err := encoder.Encode(batch)
		require.NoError(t, err)
		block, err := encoder.Cut()
		require.NoError(t, err)
		return file.Append(block)
	}))
	require.NoError(t, file.Finish())
	return out.String()
}

func encoded(t testing.TB, text, charset string) string {
	t.Helper()
	c, err := properties.ParseCharset(charset)
	require.NoError(t, err)
	text, err = c.Encoding.NewEncoder().String(text)
	require.NoError(t, err)
	return text
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("reads large texts, or many")
	}
}
