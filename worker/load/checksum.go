package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// input is the files or the pipe that one call of OpenFiles reads.
type input struct {
	name string
	// options is as in history.Input.
	options string
	from    *format.Input
}

// inputWatcher sees the inputs of a load, however deep in a query they are opened.
type inputWatcher interface {
	// opening comes before any byte is read. An error keeps the input from being opened.
	opening(ctx context.Context, in input) error
}

// announceInput shows files that are about to be opened to the scope's load.
func (s Scope) announceInput(ctx context.Context, f Files, from *format.Input) error {
	if s.inputs == nil {
		return nil
	}
	in := input{name: f.URI, from: from}
	if f.Stdin != nil {
		in.name = "standard input"
	}
	if f.Pattern != "" {
		in.name += " (" + f.Pattern + ")"
	}
	options := fmt.Sprintf("%q %q %t", f.Schema.String(), f.NullValues, f.AnyDelimiter)
	declarations := properties.Declarations()
	for _, given := range from.Settings.Given() {
		if slices.ContainsFunc(declarations, func(d *properties.Declaration) bool { return d.Key == given.Key && d.IsReadOption() }) {
			options += fmt.Sprintf(" %s=%q", given.Key, given.Text)
		}
	}
	in.options = hexOf(xxh3.HashString128(options))
	return s.inputs.opening(ctx, in)
}

func hexOf(sum xxh3.Uint128) string { return fmt.Sprintf("%x", sum.Bytes()) }

// hashedStream is one file or pipe of an input.
type hashedStream struct {
	// folder counts as content, since one such as day=2026-01-29 gives a column.
	folder string
	// mu is for a pipe that is still being read when a LIMIT has been reached.
	mu   sync.Mutex
	hash *xxh3.Hasher
	size int64
	// open is nil for a pipe whose bytes are hashed as the load reads them.
	open func(context.Context) (io.ReadCloser, error)
}

func (p *hashedStream) Write(bytes []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.size += int64(len(bytes))
	return p.hash.Write(bytes)
}

// streams lists what is hashed for the load with an ID. A load whose ID was generated is rerun
// only after a crash. Its files are not read twice: their sizes, times and versions are hashed instead.
func (in input) streams(id string) (streams []*hashedStream) {
	isUnnamed := generatedID().MatchString(id)
	for _, file := range in.from.Files {
		open := func(ctx context.Context) (io.ReadCloser, error) {
			if entry := file.Entry; isUnnamed && !entry.IsStream {
				return io.NopCloser(strings.NewReader(fmt.Sprint(entry.Size, entry.Modified.UnixNano(), entry.Version))), nil
			}
			return file.Open(ctx)
		}
		streams = append(streams, &hashedStream{folder: path.Dir(file.Path), hash: xxh3.New(), open: open})
	}
	if stdin := in.from.Stdin; stdin != nil {
		open := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(stdin), nil }
		streams = append(streams, &hashedStream{hash: xxh3.New(), open: open})
	}
	return streams
}

// tap hashes the input's pipes on their way to the load, since they can be read only once.
func (in input) tap(streams []*hashedStream) {
	for at, file := range in.from.Files {
		if file.Entry.IsStream {
			in.from.Files[at].Store, streams[at].open = tappedStore{file.Store, streams[at]}, nil
		}
	}
	if last := streams[len(streams)-1]; in.from.Stdin != nil {
		in.from.Stdin, last.open = io.TeeReader(in.from.Stdin, last), nil
	}
}

type tappedStore struct {
	storage.Store
	into io.Writer
}

func (s tappedStore) Open(ctx context.Context, path string) (storage.Reader, error) {
	reader, err := s.Store.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	return tappedReader{reader, io.TeeReader(reader, s.into)}, nil
}

type tappedReader struct {
	storage.Reader
	tee io.Reader
}

func (r tappedReader) Read(into []byte) (int, error) { return r.tee.Read(into) }

// hashAll reads the streams that are not tapped. It does not wait for a silent pipe once ctx has ended.
func hashAll(ctx context.Context, streams []*hashedStream) error {
	const atOnce = 4
	done := make(chan error, 1)
	go func() {
		reads, ctx := errgroup.WithContext(ctx)
		reads.SetLimit(atOnce)
		for _, p := range streams {
			reads.Go(func() error { return worker.Safely(func() error { return p.read(ctx) }) })
		}
		done <- reads.Wait()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *hashedStream) read(ctx context.Context) error {
	if p.open == nil {
		return nil
	}
	reader, err := p.open(ctx)
	if err != nil {
		return err
	}
	defer reader.Close()
	const step = 4 << 20
	for err == nil && ctx.Err() == nil {
		_, err = io.CopyN(p, reader, step)
	}
	if pipeline.IsEnd(err) {
		return nil
	}
	return errors.Join(err, context.Cause(ctx))
}

func contentOf(streams []*hashedStream) string {
	all := xxh3.New()
	for _, p := range streams {
		p.mu.Lock()
		fmt.Fprintf(all, "%q %s", p.folder, hexOf(p.hash.Sum128()))
		p.mu.Unlock()
	}
	return hexOf(all.Sum128())
}

// inputChecksums hashes the inputs of a load that may be rerun, while the load reads them.
type inputChecksums struct {
	// load outlives the step that opens an input. The hashing stops when it ends.
	load    context.Context //nolint:containedctx // As above.
	id      string
	hashing errgroup.Group

	mu     sync.Mutex
	inputs map[string]hashedInput
}

type hashedInput struct {
	options string
	streams []*hashedStream
}

// wait returns the checksums, once the load has read all that it will.
func (n *inputChecksums) wait() (map[string]history.Input, error) {
	if err := n.hashing.Wait(); err != nil {
		return nil, fmt.Errorf("take the checksum by which a rerun knows its source: %w", err)
	}
	found := map[string]history.Input{}
	for name, noted := range n.inputs {
		found[name] = history.Input{Content: contentOf(noted.streams), Options: noted.options}
	}
	return found, nil
}

func (n *inputChecksums) opening(_ context.Context, in input) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	// A query may open an input once for its columns, and again for its rows.
	if _, isNoted := n.inputs[in.name]; isNoted {
		return nil
	}
	streams := in.streams(n.id)
	in.tap(streams)
	n.inputs[in.name] = hashedInput{in.options, streams}
	n.hashing.Go(func() error { return hashAll(n.load, streams) })
	return nil
}
