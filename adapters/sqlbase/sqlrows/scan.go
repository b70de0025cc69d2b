package sqlrows

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math/big"
	"sync"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

const (
	// PartsPerReader evens out ranges that hold unequal numbers of rows.
	PartsPerReader = 4
	maxBatchBytes  = 4 << 20
)

type scan struct {
	*source
	batchRows int
	query     string
	columns   []int
	// ranges has the condition of each part. That of an only part is empty.
	ranges []string

	mu      sync.Mutex
	claimed int
	idle    []Conn
	// pinned says that only the sessions of the snapshot may read.
	pinned bool
}

func (s *source) Scan(ctx context.Context, options pipeline.ScanOptions) (pipeline.Scan, error) {
	pass := &scan{source: s, batchRows: max(options.BatchRows, 1), ranges: []string{""}}
	pass.query, pass.columns = s.selection(options.Unused)
	if s.split == "" || options.Readers < 2 {
		return pass, nil
	}
	if err := pass.divide(ctx, options.Readers); err != nil {
		return nil, errors.Join(fmt.Errorf("split %s: %w", s.info.Name, err), pass.Close())
	}
	return pass, nil
}

func (s *scan) divide(ctx context.Context, readers int) (err error) {
	s.pinned = s.Snapshot != nil
	if s.pinned {
		s.idle, err = s.Snapshot(ctx, readers)
		if err != nil || len(s.idle) == 1 {
			return err
		}
	} else {
		conn, err := s.Connect(ctx)
		if err != nil {
			return err
		}
		s.idle = []Conn{conn}
	}
	cursor, err := s.idle[0].Query(ctx, fmt.Sprintf("SELECT MIN(%s), MAX(%[1]s) FROM %s", s.split, From(s.Dialect, s.From)))
	if err != nil {
		return err
	}
	var least, most sql.NullString
	for err == nil {
		err = cursor.Next([]sql.Scanner{&least, &most})
	}
	if closing := cursor.Close(); closing != nil || !pipeline.IsEnd(err) {
		return cmp.Or(closing, err)
	}
	s.ranges = Ranges(s.split, least.String, most.String, readers*PartsPerReader)
	return nil
}

// Ranges returns at most n conditions of which every row meets exactly one.
// The outer two are open, so the bounds only decide how even the parts are.
func Ranges(col, least, most string, n int) []string {
	low, high := floor(least), floor(most)
	if low == nil || high == nil {
		return []string{""}
	}
	step := new(big.Int).Sub(high, low)
	step.Div(step, big.NewInt(int64(n))).Add(step, big.NewInt(1))
	var conditions []string
	var before *big.Int
	for cut := new(big.Int).Add(low, step); cut.Cmp(high) <= 0; before, cut = cut, new(big.Int).Add(cut, step) {
		if before == nil {
			conditions = append(conditions, fmt.Sprintf("%s < %d OR %[1]s IS NULL", col, cut))
		} else {
			conditions = append(conditions, fmt.Sprintf("%s >= %d AND %[1]s < %[3]d", col, before, cut))
		}
	}
	if before == nil {
		return []string{""}
	}
	return append(conditions, fmt.Sprintf("%s >= %d", col, before))
}

// Where restricts a query to one of Ranges.
func Where(query, condition string) string {
	if condition == "" {
		return query
	}
	return query + " WHERE " + condition
}

// floor is nil for what is not a finite number.
func floor(number string) *big.Int {
	exact, ok := new(big.Rat).SetString(number)
	if !ok {
		return nil
	}
	return new(big.Int).Div(exact.Num(), exact.Denom())
}

func (s *scan) Close() (err error) {
	for _, conn := range s.idle {
		err = errors.Join(err, conn.Close())
	}
	s.idle = nil
	return err
}

type reader struct {
	*scan
	conn  Conn
	batch *column.Batch
	cells []*cell
	// part is the claimed part, and before the rows that it has given so far.
	part   int
	before int64
}

func (s *scan) NewReader(context.Context) (pipeline.Reader, error) {
	r := &reader{scan: s, batch: column.NewBatch(s.Schema)}
	r.batch.Origin = r
	for _, at := range s.columns {
		col := s.Schema[at]
		cast, err := column.NewCast(column.Type{Kind: column.Text}, col.Type)
		if err != nil {
			return nil, err
		}
		c := &cell{column: col, batch: r.batch, vector: r.batch.Columns[at], cast: cast}
		if s.Convert != nil {
			c.convert = s.Convert[at]
		}
		if s.Advise != nil {
			c.advise = func(value string) worker.Hint { return s.Advise(at, value) }
		}
		r.cells = append(r.cells, c)
	}
	return r, nil
}

func (r *reader) NextPart(context.Context) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := len(r.idle) - 1; r.conn == nil && last >= 0 {
		r.conn, r.idle = r.idle[last], r.idle[:last]
	}
	if r.claimed == len(r.ranges) || r.conn == nil && r.pinned {
		return 0, io.EOF
	}
	r.part, r.before = r.claimed, 0
	r.claimed++
	return r.part, nil
}

func (r *reader) ReadPart(ctx context.Context, emit func(*column.Batch) error) (err error) {
	cursor, err := r.open(ctx)
	if err != nil {
		return r.failure(ctx, err)
	}
	defer func() { err = cmp.Or(err, cursor.Close()) }()
	for more := true; more; r.before += int64(r.batch.Rows) {
		more, err = r.fill(cursor)
		if err != nil {
			return r.failure(ctx, err)
		}
		if r.batch.Rows > 0 {
			if err := emit(r.batch); err != nil {
				return err
			}
		}
	}
	// A driver may pass a cancelled query off as the end of its rows.
	return context.Cause(ctx)
}

func (r *reader) failure(ctx context.Context, err error) error {
	return cmp.Or(context.Cause(ctx), fmt.Errorf("read %s: %w", r.info.Name, err))
}

func (r *reader) open(ctx context.Context) (Cursor, error) {
	if r.conn == nil {
		conn, err := r.Connect(ctx)
		if err != nil {
			return nil, err
		}
		r.conn = conn
	}
	return r.conn.Query(ctx, Where(r.query, r.ranges[r.part]))
}

// fill reads a batch, and reports whether rows may remain.
func (r *reader) fill(cursor Cursor) (more bool, err error) {
	r.batch.Reset(r.batchRows)
	scanners := make([]sql.Scanner, len(r.cells))
	for i, c := range r.cells {
		c.begin()
		scanners[i] = c
	}
	rows := 0
	for ; rows < r.batchRows && r.batch.Bytes < maxBatchBytes; rows++ {
		err = cursor.Next(scanners)
		if err != nil {
			break
		}
	}
	if err != nil && !pipeline.IsEnd(err) {
		return false, err
	}
	r.batch.Truncate(rows)
	for _, c := range r.cells {
		c.end()
	}
	return err == nil, nil
}

func (r *reader) Place(row int) string {
	place := fmt.Sprintf("%s, row %d", r.info.Name, r.before+int64(row)+1)
	if condition := r.ranges[r.part]; condition != "" {
		return place + " of those where " + condition
	}
	return place
}

func (r *reader) Close() error {
	if r.conn == nil {
		return nil
	}
	return r.conn.Close()
}
