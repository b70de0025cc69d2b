package pipeline

import (
	"fmt"
	"path"
	"regexp"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
)

// stakes says what a load would cost if its source's producer had failed.
type stakes struct {
	// needsRows is true of a job that runs again and again, where no rows most
	// often means such a failure. Only Create takes an export without rows.
	needsRows bool
	// removesRows is true if the load also takes the place of older rows.
	removesRows bool
}

func stakesOf(mode Mode, settings *properties.Settings) stakes {
	if properties.AllowEmpty.Of(settings) {
		return stakes{}
	}
	return stakes{needsRows: mode != Create, removesRows: mode == Replace || mode.Redefines()}
}

// taskOutput matches the files of Hive, Spark, Sqoop and Impala, whose tasks
// each write one whether they have rows or not.
var taskOutput = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d{6}_\d+|part-)|_data\.\d+`)
})

// noteEmptyFile is ScanOptions.EmptyFile.
func (r *Run) noteEmptyFile(uri string) {
	if !taskOutput().MatchString(path.Base(uri)) {
		r.emptyFile.CompareAndSwap(nil, &uri)
	}
}

// checkEnough refuses a load that has too few rows to be believed.
func (r *Run) checkEnough() error {
	counts, stakes := r.progress.counts(), r.plan.Ledger.stakes
	allow := worker.Option(properties.AllowEmpty.Declaration, "true")
	noRows := func(name string) error {
		return &worker.Error{
			Code: worker.CodeTooFewRows, Err: fmt.Errorf("%s has no rows, so nothing was changed", name),
			Hint: worker.Hintf("check the export that made it, or give %s if it is meant to be empty", allow),
		}
	}
	least, emptyFile := properties.MinRows.Of(r.settings), r.emptyFile.Load()
	// A feeder's filter may leave no row of a good input.
	hasGoodRows := counts.Written > 0 || r.plan.Feeds && r.progress.filtered.Load() > 0
	switch {
	case stakes.needsRows && r.source.IsExport && r.progress.inputRows() == 0:
		return noRows(r.source.Name)
	case stakes.removesRows && emptyFile != nil && r.source.IsExport:
		return noRows(*emptyFile)
	case stakes.removesRows && !hasGoodRows && counts.Rejected > 0:
		return &worker.Error{
			Code: worker.CodeTooFewRows, Err: fmt.Errorf("no good row is left, so nothing was replaced; a bad one is at %w", r.rejects.first[0]),
			Hint: worker.Hintf("mend the rows, or give %s to go on without them", allow),
		}
	case counts.Written < least:
		return &worker.Error{
			Code: worker.CodeTooFewRows,
			Err:  fmt.Errorf("the load has %s but needs at least %s, so nothing was changed", worker.Count(counts.Written, "row"), humanize.Comma(least)),
			Hint: worker.Hintf("check whether the source is complete, or lower %s", worker.Option(properties.MinRows.Declaration, "")),
		}
	}
	return nil
}
