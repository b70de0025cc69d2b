package embedded

import (
	"io"
	"slices"
	"sync"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
)

// groupRows is the length of DuckDB's row groups. It writes out a Parquet row
// group of just that length as it reads it. Shorter ones it holds in memory and
// copies together, and for the remainders of longer ones it rewrites the table.
const groupRows = 122_880

// aheadPerWorker lets about every third worker have a usual row group to
// encode, which is the share of the work. Two workers keep one encoder busy.
const aheadPerWorker = 8 << 20

// regrouped is Parquet in row groups of groupRows. Those span the parts of a
// source, so its blocks are copies of batches, and the file encodes them.
type regrouped struct {
	*parquet.Format
	schema column.Schema
	copies sync.Pool
	// ahead is how much of the copies may wait to be encoded.
	ahead int64
	// largest is the decoded size of the largest whole row group so far.
	largest int64
}

// newRegrouped takes the options' row group size for an upper limit.
func newRegrouped(schema column.Schema, options parquet.Options, workers int) (*regrouped, error) {
	// An encoder is full at twice its size.
	options.RowGroupSize = (options.RowGroupSize + 1) / 2
	format, err := parquet.NewFormat(schema, options)
	return &regrouped{Format: format, schema: schema, ahead: int64(max(workers-2, 0)) * aheadPerWorker}, err
}

func (r *regrouped) PartBytes() int64             { return min(r.Format.PartBytes(), 1<<20) }
func (r *regrouped) NewEncoder() pipeline.Encoder { return &copier{format: r} }

func (r *regrouped) NewFile(w io.Writer) pipeline.File {
	return &groupFile{format: r, file: r.Format.NewFile(w)}
}

// copied is a pipeline.Block. All its vectors point into one text.
type copied struct {
	*column.Batch
	text []byte
}

func (c *copied) Size() int64 { return int64(8*c.Rows*len(c.Columns) + len(c.text)) }

// copy returns a batch's rows from first on.
func (r *regrouped) copy(batch *column.Batch, first int) *copied {
	c, reused := r.copies.Get().(*copied)
	if !reused {
		c = &copied{Batch: column.NewBatch(r.schema)}
	}
	c.Rows, c.text = batch.Rows-first, c.text[:0]
	for at, to := range c.Columns {
		c.text = to.CopyFrom(batch.Columns[at], first, c.text)
	}
	for _, to := range c.Columns {
		to.Data = c.text
	}
	return c
}

// copier makes a block of each batch.
type copier struct {
	format *regrouped
	block  *copied
}

func (c *copier) Encode(batch *column.Batch) (full bool, err error) {
	c.block = c.format.copy(batch, 0)
	return true, nil
}

func (c *copier) Cut() (pipeline.Block, error) { return c.block, nil }

// groupFile encodes each row group on a goroutine, and writes them in order.
type groupFile struct {
	format *regrouped
	file   pipeline.File
	// open takes the next batch. It is nil between row groups.
	open *group
	// tasks have not been written yet, and held is the size of their batches.
	tasks []*task
	held  int64
	idle  []pipeline.Encoder
}

// group is groupRows rows. They make several row groups only if they are too large for one.
type group struct {
	encoder pipeline.Encoder
	rows    int
	bytes   int64
	last    *task
	// begun says that the encoder has rows, and split that it has been full.
	begun, split bool
}

// task is the encoding of a batch, or the end of a group.
type task struct {
	size int64
	ends *group
	done chan struct{}
	// The block, if one was cut, and the error are valid once it is done.
	block pipeline.Block
	err   error
}

// start runs a task after the open group's others. It waits for nothing else,
// so a file that is given up leaves no goroutine behind.
func (f *groupFile) start(s *task, work func() (pipeline.Block, error)) {
	before := f.open.last
	s.done, f.open.last = make(chan struct{}), s
	f.tasks, f.held = append(f.tasks, s), f.held+s.size
	go func() {
		defer close(s.done)
		if before != nil {
			<-before.done
			s.err = before.err
		}
		if s.err == nil {
			s.block, s.err = work()
		}
	}()
}

func (f *groupFile) Append(block pipeline.Block) error {
	batch := block.(*copied)
	if f.open == nil {
		f.open = &group{encoder: f.takeEncoder()}
	}
	g := f.open
	if room := groupRows - g.rows; batch.Rows > room {
		rest := f.format.copy(batch.Batch, room)
		batch.Truncate(room)
		if err := f.Append(batch); err != nil {
			return err
		}
		return f.Append(rest)
	}
	g.rows, g.bytes = g.rows+batch.Rows, g.bytes+batch.Size()
	f.start(&task{size: batch.Size()}, func() (pipeline.Block, error) {
		defer f.format.copies.Put(batch)
		full, err := g.encoder.Encode(batch.Batch)
		g.begun, g.split = !full, g.split || full
		if err != nil || !full {
			return nil, err
		}
		return g.encoder.Cut()
	})
	if g.rows == groupRows {
		f.endGroup()
	}
	return f.write(f.format.ahead)
}

func (f *groupFile) takeEncoder() (encoder pipeline.Encoder) {
	if len(f.idle) == 0 {
		return f.format.Format.NewEncoder()
	}
	encoder, f.idle = f.idle[0], f.idle[1:]
	return encoder
}

func (f *groupFile) endGroup() {
	g := f.open
	f.start(&task{size: 1, ends: g}, func() (pipeline.Block, error) {
		if !g.begun {
			return nil, nil
		}
		return g.encoder.Cut()
	})
	f.open = nil
}

// write waits for the oldest tasks, until those that are left hold at most so much.
func (f *groupFile) write(left int64) error {
	for f.held > left {
		s := f.tasks[0]
		<-s.done
		if s.err != nil {
			return s.err
		}
		f.tasks, f.held = slices.Delete(f.tasks, 0, 1), f.held-s.size
		if g := s.ends; g != nil {
			f.idle = append(f.idle, g.encoder)
			if g.rows == groupRows && !g.split {
				f.format.largest = max(f.format.largest, g.bytes)
			}
		}
		if s.block != nil {
			if err := f.file.Append(s.block); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *groupFile) Finish() error {
	if f.open != nil {
		f.endGroup()
	}
	if err := f.write(0); err != nil {
		return err
	}
	return f.file.Finish()
}
