package delimited

import (
	"cmp"
	"context"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/infer"
	"github.com/vqload/vqload/worker/format/textfile"
	"github.com/vqload/vqload/worker/pipeline"
)

const (
	// smallHead is what is first read of a file, to find its header.
	smallHead = 16 << 10
	// packedRatio is a guess at how much larger text is than its compressed file.
	packedRatio = 4
	// opensAhead is how many small remote files a reader fetches at once.
	opensAhead = 16
)

// scan hands out the parts of one pass. A part is some small files, or a piece of a large one.
type scan struct {
	*source
	ctx       context.Context
	plans     []infer.Plan
	partBytes int64
	batchRows int
	// readers is 0 in a pass that only infers types.
	readers     int
	notify      func(string)
	onSkip      func(what string, lines int64)
	onEmptyFile func(uri string)
	// samples says that only the first rows are wanted.
	samples bool
	// emptyRows is the sum of the closed readers' counts.
	emptyRows atomic.Int64

	mu      sync.Mutex
	waiting []*textfile.File
	large   *splitter
	parts   int
	failed  error
}

func (s *source) newScan(ctx context.Context, plans []infer.Plan, options pipeline.ScanOptions) *scan {
	return &scan{
		source: s, ctx: ctx, plans: plans, waiting: s.files, readers: options.Readers, notify: options.Notify,
		onSkip: options.Skip, onEmptyFile: options.EmptyFile,
		partBytes: cmp.Or(options.PartBytes, pipeline.DefaultPartBytes), batchRows: cmp.Or(options.BatchRows, surveyBatchRows),
	}
}

// skip counts lines that are not rows. A pass that only infers types counts none.
func (s *scan) skip(what string, lines int64) {
	if s.onSkip != nil && lines > 0 {
		s.onSkip(what, lines)
	}
}

func (s *scan) NewReader(context.Context) (pipeline.Reader, error) { return s.newReader(), nil }

func (s *scan) newReader() *reader { return &reader{scan: s, batcher: newBatcher(s.source, s.plans)} }

func (s *scan) Close() error {
	count := s.emptyRows.Load()
	if count > 0 && s.notify != nil && s.isDone() && s.ctx.Err() == nil && s.choosesEmptyRows() && s.options.emptyRows != doubtfulRows {
		s.notify(s.emptyRowNotice(count))
	}
	s.releaseLarge()
	return nil
}

func (s *scan) releaseLarge() {
	if s.large != nil {
		s.large.release()
		s.large = nil
	}
}

func (s *scan) isDone() bool { return s.large == nil && len(s.waiting) == 0 }

func (s *scan) openSplitter(f *textfile.File, headBytes int) (*splitter, error) {
	c, err := f.Open(s.ctx, s.options.decoding(), headBytes)
	if err != nil {
		return nil, err
	}
	l, err := s.layOut(c)
	if err != nil {
		c.Close()
		return nil, err
	}
	return newSplitter(s.options, c, l), nil
}

// claim returns the next part, which is either files or a piece.
func (s *scan) claim(buffer []byte) (index int, small []*textfile.File, p *piece, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failed != nil {
		return 0, nil, nil, s.failed
	}
	if s.isDone() {
		return 0, nil, nil, io.EOF
	}
	if s.large == nil {
		small = s.takeSmall()
	}
	if len(small) == 0 {
		p, s.failed = s.claimPiece(buffer)
	}
	s.parts++
	return s.parts - 1, small, p, s.failed
}

// takeSmall takes the next files that make a part together. A compressed file
// is taken whole up to a larger size, so that several can be unpacked at once.
func (s *scan) takeSmall() []*textfile.File {
	count := 0
	for room := s.partBytes; count < len(s.waiting); count++ {
		f := s.waiting[count]
		size := max(f.Entry.Size, smallHead)
		if _, packed := textfile.Extension(f.Path); packed {
			size *= packedRatio
		}
		alone := count == 0 && len(s.files) > 1
		if f.IsPipe() || f.Entry.Size > s.partBytes || size > room && !alone {
			break
		}
		room -= size
	}
	small := s.waiting[:count]
	s.waiting = s.waiting[count:]
	return small
}

func (s *scan) claimPiece(buffer []byte) (p *piece, err error) {
	if s.large == nil {
		s.large, err = s.openSplitter(s.waiting[0], smallHead)
		if err != nil {
			return nil, err
		}
		s.waiting = s.waiting[1:]
		if !s.samples {
			s.large.content.ReadAhead()
		}
	}
	p, err = s.large.claim(buffer, s.pieceBytes())
	if err == nil && s.large.done {
		s.releaseLarge()
	}
	return p, err
}

// pieceBytes tapers towards the end of the last file, so that no core is left
// to finish a whole part alone, and little is left to write after them.
func (s *scan) pieceBytes() int {
	const minShare = 8
	from := s.large.content
	if s.readers == 0 || !from.IsPlain() || len(s.waiting) > 0 {
		return int(s.partBytes)
	}
	share := from.Left() * 2 / int64(3*s.readers)
	return int(min(s.partBytes, max(share, s.partBytes/minShare, sampleBytes)))
}

type reader struct {
	scan *scan
	*batcher
	buffer []byte
	// The part is either small files or a chunk.
	small []*textfile.File
	chunk chunk
}

// NextPart reads a piece at once, because the next piece waits for its end.
func (r *reader) NextPart(ctx context.Context) (index int, err error) {
	var p *piece
	index, r.small, p, err = r.scan.claim(r.buffer)
	if err != nil || p == nil {
		return index, err
	}
	return index, r.finish(ctx, p)
}

func (r *reader) finish(ctx context.Context, p *piece) (err error) {
	r.chunk, err = p.finish(ctx)
	r.buffer = p.buffer
	return err
}

func (r *reader) ReadPart(ctx context.Context, emit func(*column.Batch) error) error {
	if len(r.small) == 0 {
		return r.emitChunk(ctx, r.chunk, r.scan.batchRows, emit)
	}
	for files := r.small; len(files) > 0; {
		splitters, err := r.openSome(files)
		for i, c := range splitters {
			if err == nil {
				err = r.emitFile(ctx, files[i], c, emit)
			}
			if c != nil {
				c.release()
			}
		}
		if err != nil {
			return err
		}
		files = files[len(splitters):]
	}
	return nil
}

// openSome opens the first file or, to overlap their delays, the first few remote ones.
func (r *reader) openSome(files []*textfile.File) ([]*splitter, error) {
	if files[0].IsLocal() {
		c, err := r.scan.openSplitter(files[0], smallHead)
		return []*splitter{c}, err
	}
	files = files[:min(len(files), opensAhead)]
	splitters, failures := make([]*splitter, len(files)), make([]error, len(files))
	var opening sync.WaitGroup
	for i, f := range files {
		opening.Go(func() {
			failures[i] = worker.Safely(func() (err error) {
				splitters[i], err = r.scan.openSplitter(f, max(int(f.Entry.Size), smallHead))
				return err
			})
		})
	}
	opening.Wait()
	return splitters, cmp.Or(failures...)
}

func (r *reader) emitFile(ctx context.Context, f *textfile.File, c *splitter, emit func(*column.Batch) error) error {
	var rows int
	count := func(batch *column.Batch) error {
		rows += batch.Rows
		return emit(batch)
	}
	for !c.done {
		p, err := c.claim(r.buffer, int(min(r.scan.partBytes, sampleBytes)))
		if err != nil {
			return err
		}
		if err := r.finish(ctx, p); err != nil {
			return err
		}
		if err := r.emitChunk(ctx, r.chunk, r.scan.batchRows, count); err != nil {
			return err
		}
	}
	if rows == 0 && r.scan.onEmptyFile != nil {
		r.scan.onEmptyFile(f.Name)
	}
	return nil
}

// readNext claims and reads a part.
func (r *reader) readNext(ctx context.Context, emit func(*column.Batch) error) error {
	if _, err := r.NextPart(ctx); err != nil {
		return err
	}
	return r.ReadPart(ctx, emit)
}

func (r *reader) Close() error {
	r.scan.emptyRows.Add(r.emptyRows)
	r.scan.skip("blank line", r.skipped.blank)
	r.scan.skip("empty row", r.skipped.empty)
	r.scan.skip("repeated header", r.skipped.repeated)
	r.scan.skip("last row", r.skipped.last)
	return nil
}

const surveyBatchRows = 512

// ReadSample implements infer.Rows. It reads the first part that has rows.
func (s *source) ReadSample(ctx context.Context, plans []infer.Plan, visit func(*column.Batch) error) (complete bool, err error) {
	if s.tally == nil && !infer.AnyUsed(plans) {
		return false, nil
	}
	scan := s.newScan(ctx, plans, pipeline.ScanOptions{PartBytes: sampleBytes, BatchRows: surveyBatchRows})
	defer scan.Close()
	scan.samples = true
	reader := scan.newReader()
	var rows, bytes int
	for rows == 0 && err == nil {
		err = reader.readNext(ctx, func(batch *column.Batch) error {
			rows, bytes = rows+batch.Rows, bytes+reader.index.size
			if s.tally != nil {
				s.tally.add(&reader.rowChecker)
			}
			return visit(batch)
		})
	}
	if rows > 0 {
		s.rowBytes = bytes / rows
	}
	complete = scan.isDone()
	if pipeline.IsEnd(err) {
		complete, err = true, nil
	}
	if s.tally != nil {
		s.tally.complete = complete
	}
	return complete, err
}

// ReadAll implements infer.Rows.
func (s *source) ReadAll(ctx context.Context, plans []infer.Plan, visit func(*column.Batch) error) error {
	group, ctx := errgroup.WithContext(ctx)
	scan := s.newScan(ctx, plans, pipeline.ScanOptions{PartBytes: pipeline.DefaultPartBytes, BatchRows: surveyBatchRows})
	defer scan.Close()
	for range s.options.concurrency {
		group.Go(func() error { return worker.Safely(func() error { return scan.newReader().readRest(ctx, visit) }) })
	}
	return group.Wait()
}

func (r *reader) readRest(ctx context.Context, visit func(*column.Batch) error) (err error) {
	for err == nil {
		err = r.readNext(ctx, visit)
	}
	if pipeline.IsEnd(err) {
		return nil
	}
	return err
}

// sampleBytes is the text that types and notations are first taken from.
const sampleBytes = 1 << 20
