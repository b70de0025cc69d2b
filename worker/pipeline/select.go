package pipeline

import (
	"context"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// Pick is one column of a Select.
type Pick struct {
	// From is a position in the source's schema.
	From int
	Name string
}

// HintToLeaveOut says how a load does without some of its source's columns.
func HintToLeaveOut(columns ...string) worker.Hint {
	list := strings.Join(columns, ",")
	return worker.Hint{CommandLine: "--exclude-columns " + worker.ShellWord(list), VQL: "a SELECT that does not list " + list}
}

// NoLimit is the limit of a Select that keeps every row.
const NoLimit = -1

// Select returns some columns of a source, and at most limit good rows. Closing
// it closes the source.
func Select(source Source, picks []Pick, limit int64) Source {
	s := &selection{Source: source, picks: picks, limit: limit}
	if inferrer, ok := source.(Inferrer); ok {
		return &inferredSelection{selection: s, inferrer: inferrer}
	}
	return s
}

type selection struct {
	Source
	picks []Pick
	limit int64
}

func (s *selection) Info() SourceInfo {
	info := s.Source.Info()
	all := info.Schema
	info.Schema = make(column.Schema, len(s.picks))
	for i, pick := range s.picks {
		info.Schema[i] = all[pick.From]
		info.Schema[i].Name = pick.Name
	}
	if s.limit != NoLimit {
		info.Bytes, info.Rows, info.Fingerprint = 0, min(info.Rows, s.limit), ""
	}
	if s.limit == 0 {
		// No rows is what was asked for.
		info.IsExport = false
	}
	return info
}

func (s *selection) Scan(ctx context.Context, options ScanOptions) (Scan, error) {
	unused := slices.Repeat([]bool{true}, len(s.Source.Info().Schema))
	for i, pick := range s.picks {
		unused[pick.From] = unused[pick.From] && options.Unused != nil && options.Unused[i]
	}
	options.Unused = unused
	if s.limit != NoLimit {
		options.Readers = 1
	}
	scan, err := s.Source.Scan(ctx, options)
	if err != nil {
		return nil, err
	}
	return &selectionScan{Scan: scan, selection: s}, nil
}

type inferredSelection struct {
	*selection
	inferrer Inferrer
	adopted  bool
}

// Adopt reads the columns that are left out as text, which raises no doubt.
func (s *inferredSelection) Adopt(types []column.Type) error {
	all := slices.Repeat([]column.Type{{Kind: column.Text}}, len(s.Source.Info().Schema))
	picked := make([]bool, len(all))
	for i, pick := range s.picks {
		switch {
		case !picked[pick.From] || all[pick.From].Kind == 0:
			all[pick.From] = types[i]
		case all[pick.From] != types[i]:
			// Text serves a column that is picked for two types.
			all[pick.From] = column.Type{Kind: column.Text}
		}
		picked[pick.From] = true
	}
	s.adopted = true
	return s.inferrer.Adopt(all)
}

func (s *inferredSelection) Confirm(ctx context.Context) error {
	if err := s.ignoreUnpicked(); err != nil {
		return err
	}
	return s.inferrer.Confirm(ctx)
}

func (s *inferredSelection) InferFromAll(ctx context.Context) error {
	if err := s.ignoreUnpicked(); err != nil {
		return err
	}
	return s.inferrer.InferFromAll(ctx)
}

func (s *inferredSelection) ignoreUnpicked() error {
	if s.adopted {
		return nil
	}
	return s.Adopt(make([]column.Type, len(s.picks)))
}

type selectionScan struct {
	Scan
	selection *selection
	readers   atomic.Int32
}

func (s *selectionScan) NewReader(ctx context.Context) (Reader, error) {
	r := &selectionReader{picks: s.selection.picks, left: s.selection.limit}
	// The first rows are well defined only when one reader takes them all.
	if r.left != NoLimit && s.readers.Add(1) > 1 {
		r.left = 0
		return r, nil
	}
	var err error
	r.inner, err = s.Scan.NewReader(ctx)
	return r, err
}

type selectionReader struct {
	inner Reader
	picks []Pick
	left  int64
	batch column.Batch
}

var errLimitReached = errors.New("the limit is reached")

func (r *selectionReader) NextPart(ctx context.Context) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	return r.inner.NextPart(ctx)
}

func (r *selectionReader) ReadPart(ctx context.Context, emit func(*column.Batch) error) error {
	err := r.inner.ReadPart(ctx, func(all *column.Batch) error {
		columns := r.batch.Columns[:0]
		for _, pick := range r.picks {
			columns = append(columns, all.Columns[pick.From])
		}
		r.batch = *all
		r.batch.Columns = columns
		if r.left == NoLimit {
			return emit(&r.batch)
		}
		// Truncating changes the source's vectors, but they get no more rows.
		r.batch.Truncate(r.take(all))
		r.batch.Faults = slices.DeleteFunc(slices.Clone(all.Faults), func(f column.Fault) bool { return f.Row >= r.batch.Rows })
		if err := emit(&r.batch); err != nil || r.left > 0 {
			return err
		}
		return errLimitReached
	})
	if r.left == 0 && errors.Is(err, errLimitReached) {
		return nil
	}
	return err
}

// take returns how many of a batch's rows are within the limit, which bad rows
// do not use up.
func (r *selectionReader) take(batch *column.Batch) (rows int) {
	bad := map[int]bool{}
	for _, fault := range batch.Faults {
		bad[fault.Row] = true
	}
	for ; rows < batch.Rows && r.left > 0; rows++ {
		if !bad[rows] {
			r.left--
		}
	}
	return rows
}

func (r *selectionReader) Close() error {
	if r.inner == nil {
		return nil
	}
	return r.inner.Close()
}

// Choose returns the columns of a list such as `a, "Unit Price" AS price`, or
// all if that is empty, without those of a second list.
func Choose(schema column.Schema, columns, excluded string) ([]Pick, error) {
	picks, err := picksOf(schema, columns)
	if err != nil {
		return nil, err
	}
	if columns == "" {
		for at, col := range schema {
			picks = append(picks, Pick{at, col.Name})
		}
	}
	unwanted, err := picksOf(schema, excluded)
	if err != nil {
		return nil, err
	}
	for _, other := range unwanted {
		picks = slices.DeleteFunc(picks, func(pick Pick) bool { return pick.From == other.From })
	}
	if len(picks) == 0 {
		return nil, worker.Errorf(worker.CodeUsage, "no column is left to load")
	}
	named := map[string]bool{}
	for _, pick := range picks {
		if named[pick.Name] {
			return nil, worker.Misuse("two columns would be named %s; rename one with AS", pick.Name)
		}
		named[pick.Name] = true
	}
	return picks, nil
}

func picksOf(schema column.Schema, list string) (picks []Pick, _ error) {
	if list == "" {
		return nil, nil
	}
	renaming := regexp.MustCompile(`(?is)^("(?:[^"]|"")*"|.*\S)\s+AS\s+(\S.*)$`)
	for _, item := range column.SplitList(list) {
		name, newName := strings.TrimSpace(item), ""
		// A column's own name may have the word "as" in it.
		if match := renaming.FindStringSubmatch(name); match != nil && schema.Index(column.Unquote(name)) < 0 {
			name, newName = match[1], column.Unquote(match[2])
		}
		at := schema.Index(column.Unquote(name))
		if at < 0 {
			return nil, worker.Errorf(worker.CodeRefused, "the source has no column %q; it has %s",
				column.Unquote(name), strings.Join(schema.Names(), ", "))
		}
		if newName == "" {
			newName = schema[at].Name
		}
		picks = append(picks, Pick{at, newName})
	}
	return picks, nil
}
