package load

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/delimited"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
)

// Files describes delimited or Parquet files, which are told apart by content.
type Files struct {
	// URI is a file, a folder or a glob. Stdin is read instead when it is set.
	URI   string
	Stdin io.Reader
	// Pattern, if any, is a regular expression that whole file names must match.
	Pattern string
	Hadoop  map[string]string
	// Schema is nil when the files are to say it themselves.
	Schema column.Schema
	// Properties are the data source's own values, such as its read options.
	Properties map[string]string
	// NullValues, AnyDelimiter and Drain are as in delimited.Input.
	NullValues          map[string]string
	AnyDelimiter, Drain bool
	// IfParquet, if any, is the error for files that turn out to be Parquet.
	IfParquet error
}

// OpenFiles opens files as a source. Overrides are the statement's property values.
func (r *Runtime) OpenFiles(ctx context.Context, f Files, overrides map[string]string) (pipeline.Source, error) {
	settings, err := r.Settings("", f.Properties, overrides)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(r.workFolder(), 0o700); err != nil {
		return nil, err
	}
	input := delimited.Input{
		Schema: f.Schema, Settings: settings, SpoolDir: r.workFolder(),
		NullValues: f.NullValues, AnyDelimiter: f.AnyDelimiter, Drain: f.Drain,
	}
	if f.Stdin != nil {
		input.Stdin = &notParquet{in: bufio.NewReader(f.Stdin)}
		if err := announceInput(ctx, f, &input); err != nil {
			return nil, err
		}
		return delimited.Open(ctx, input)
	}
	at, err := r.resolver(f.Hadoop, settings).Locate(ctx, f.URI)
	if err != nil {
		return nil, err
	}
	listing, err := f.list(ctx, at)
	if err != nil {
		return nil, explainFiles(err)
	}
	input.Files = listing.Files
	if err := announceInput(ctx, f, &input); err != nil {
		return nil, explainFiles(err)
	}
	listed := &listedSource{listing: listing}
	inParquet, err := isParquet(ctx, input.Files[0])
	switch {
	case err != nil:
	case !inParquet:
		listed.isText = true
		listed.Source, err = delimited.Open(ctx, input)
	case f.IfParquet != nil:
		return nil, f.IfParquet
	default:
		listed.Source, err = parquet.OpenBelow(ctx, at.Path, input.Files, settings)
	}
	if err != nil {
		return nil, listed.blameWriter(ctx, err)
	}
	if inParquet && f.Schema != nil {
		return Declare(listed, f.Schema)
	}
	return listed.asSource(), nil
}

// Declare is pipeline.Declare, except that it closes the source when it fails.
func Declare(source pipeline.Source, schema column.Schema) (pipeline.Source, error) {
	declared, err := pipeline.Declare(source, schema)
	if err != nil {
		return nil, errors.Join(err, source.Close())
	}
	return declared, nil
}

// list gives a load that is publishing into the folder a moment to end.
func (f Files) list(ctx context.Context, at storage.Location) (storage.Listing, error) {
	return backoff.Retry(ctx, func() (storage.Listing, error) {
		listing, err := storage.List(ctx, at)
		if err == nil && f.Pattern != "" {
			listing, err = listing.Named(f.Pattern)
		}
		if err == nil {
			err = listing.RefuseTables(ctx)
		}
		if err != nil && !errors.Is(err, storage.ErrPublishing) {
			return listing, backoff.Permanent(err)
		}
		return listing, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(3*time.Second))
}

// isParquet looks at the content, since Hive's files have no extension.
func isParquet(ctx context.Context, file storage.File) (bool, error) {
	if path.Ext(file.Path) == ".parquet" {
		return true, nil
	}
	if file.Entry.IsStream || file.Entry.Size < int64(len(parquetStart)) || path.Ext(file.Path) == ".csv" {
		return false, nil
	}
	in, err := file.Open(ctx)
	if err != nil {
		return false, err
	}
	defer in.Close()
	start := make([]byte, len(parquetStart))
	if n, err := in.ReadAt(start, 0); n < len(start) {
		return false, err
	}
	return bytes.Equal(start, parquetStart), nil
}

// parquetStart is the magic number and the first byte of a page header or of
// a footer, which keeps a column named PAR1 from passing for it.
var parquetStart = []byte("PAR1\x15")

// notParquet looks at a stream's start in the first Read, which its reader
// knows how to give up waiting for.
type notParquet struct {
	in     *bufio.Reader
	looked bool
}

func (n *notParquet) Read(into []byte) (int, error) {
	if !n.looked {
		start, err := n.in.Peek(len(parquetStart))
		if bytes.Equal(start, parquetStart) {
			return 0, errors.New("this is a Parquet file, which is read from its end; save it and give its path")
		}
		if err != nil && !pipeline.IsEnd(err) {
			return 0, err
		}
		n.looked = true
	}
	return n.in.Read(into)
}
