package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker/column"
)

// Ledger gives a statement one budget of bad rows, one reject file and one
// record. A query that needs an engine first moves its inputs there, one after
// the other. These moves are feeders: they enter what they set aside here, and
// the statement's own load starts from those entries.
type Ledger struct {
	tolerance   properties.Tolerance
	emptyPolicy emptyPolicy
	spoolFolder string

	badRows
	// inputs are by name, since a query may read one file twice.
	inputs map[string]input
	// places has a hash of the file and line of each bad row, for the same reason.
	places map[uint64]bool
	// spool has the start of the reject file. It is nil until a row is bad.
	spool *os.File
}

// input is what a feeder read.
type input struct {
	rows     int64
	skipped  []Skipped
	listings []storage.Listing
}

// Open takes the rules from the statement's own load, before any feeder runs.
func (l *Ledger) Open(settings *properties.Settings, mode Mode, spoolFolder string) {
	*l = Ledger{
		tolerance: properties.MaxErrors.Of(settings), emptyPolicy: emptyPolicyOf(mode, settings), spoolFolder: spoolFolder,
		inputs: map[string]input{}, places: map[uint64]bool{},
	}
}

// IsOpen reports whether a load has opened the ledger, which may be nil.
func (l *Ledger) IsOpen() bool { return l != nil && l.inputs != nil }

// Close removes the spool.
func (l *Ledger) Close() {
	if l.spool != nil {
		// Its rows have been copied by now, or are not wanted.
		_ = l.spool.Close()
	}
}

// Rejected returns the number of bad rows that the feeders set aside, and the first few.
func (l *Ledger) Rejected() (int64, []*column.RowError) { return l.count, l.first }

// Save checks the feeders' bad rows against the limit and writes their reject file, for a
// statement that has no load of its own to do that.
func (l *Ledger) Save(ctx context.Context, file storage.Location) error {
	if err := l.checkPercentageOf(l.tolerance, l.inputRows()); err != nil || l.spool == nil || file.Store == nil {
		return err
	}
	if err := refuseExisting(ctx, file); err != nil {
		return err
	}
	out, err := file.Store.Create(ctx, file.Path, storage.CreateOptions{Private: true, Exclusive: true, Tag: NewTag()})
	if err != nil {
		return fmt.Errorf("write the reject file: %w", err)
	}
	if err := l.copyTo(out); err != nil {
		return errors.Join(err, out.Abort())
	}
	return out.Commit()
}

// Listings returns the files that the feeders read.
func (l *Ledger) Listings() (all []storage.Listing) {
	for _, in := range l.inputs {
		all = append(all, in.listings...)
	}
	return all
}

func (l *Ledger) inputRows() (rows int64) {
	for _, in := range l.inputs {
		rows += in.rows
	}
	return rows
}

// spoolWriter makes the spool without a name, so that not even a kill leaves it behind.
func (l *Ledger) spoolWriter() (io.Writer, error) {
	if l.spool != nil {
		return l.spool, nil
	}
	if err := os.MkdirAll(l.spoolFolder, 0o700); err != nil {
		return nil, err
	}
	spool, err := os.CreateTemp(l.spoolFolder, "vqload-rejects-")
	if err != nil {
		return nil, err
	}
	l.spool = spool
	return spool, os.Remove(spool.Name())
}

func (l *Ledger) copyTo(out io.Writer) error {
	if l.spool == nil {
		return nil
	}
	if _, err := l.spool.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err := io.Copy(out, l.spool)
	return err
}
