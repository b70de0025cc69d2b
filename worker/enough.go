package worker

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/vqload/vqload/properties"
)

// refusesEmpty lets only Create take an export without rows. The other modes
// are those of a job that runs again and again, where no rows most often means
// that the producer failed.
func refusesEmpty(settings *properties.Settings, mode Mode) bool {
	return mode != Create && !properties.AllowEmpty.Of(settings)
}

// checkEnough refuses a load that has too few rows to be believed.
func (r *Run) checkEnough() error {
	counts, mode := r.progress.counts(), r.plan.Request.Mode
	ledger, filtered := r.plan.Ledger, r.progress.filtered.Load()
	refuses := refusesEmpty(r.settings, mode)
	if r.plan.Feeds {
		refuses = ledger.refusesEmpty
	}
	allow := Option(properties.AllowEmpty.Declaration, "true")
	removesRows := mode == Replace || mode.Redefines()
	least := properties.MinRows.Of(r.settings)
	switch {
	case refuses && r.source.IsExport && counts.Read+filtered == 0:
		return &Error{
			Code: CodeTooFewRows, Err: fmt.Errorf("%s has no rows, so nothing was changed", r.source.Name),
			Hint: Hintf("check the export that made it, or give %s if it is meant to be empty", allow),
		}
	case refuses && removesRows && counts.Written == 0 && counts.Rejected > 0:
		return &Error{
			Code: CodeTooFewRows,
			Err:  fmt.Errorf("no good row is left to replace those of %s, so nothing was changed; a bad one is at %w", r.plan.Target.Name(), r.rejects.first[0]),
			Hint: Hintf("mend the rows, or give %s to empty the target", allow),
		}
	case counts.Written < least:
		return &Error{
			Code: CodeTooFewRows,
			Err:  fmt.Errorf("the load has %s but needs at least %s, so nothing was changed", Count(counts.Written, "row"), humanize.Comma(least)),
			Hint: Hintf("check whether the source is complete, or lower %s", Option(properties.MinRows.Declaration, "")),
		}
	}
	return nil
}
