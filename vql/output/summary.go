package output

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/vqload/vqload/vql/history"
	"github.com/vqload/vqload/worker"
)

// Summary says in one line what a load did that did not fail.
func Summary(load history.Record) string {
	rows, rejected := worker.Count(load.Written, "row"), ""
	if load.Rejected > 0 {
		rejected = "; " + worker.Count(load.Rejected, "row") + " rejected"
		if load.Trace.RejectFile != "" {
			rejected += ", in " + load.Trace.RejectFile
		}
	}
	if load.Removed != nil {
		rejected = "; " + worker.Count(*load.Removed, "old row") + " removed" + rejected
	}
	switch {
	case load.Earlier:
		return fmt.Sprintf("%s was already done: %s into %s%s; nothing was loaded again", load.ID, rows, load.Into(), rejected)
	case load.Status == history.DryRun:
		return fmt.Sprintf("Dry run: would load %s into %s%s; nothing was changed", rows, load.Into(), rejected)
	}
	size := ""
	if took := load.Took().Seconds(); load.SourceBytes > 0 && took > 0 {
		size = fmt.Sprintf("%s, %s/s, ", humanize.IBytes(uint64(load.SourceBytes)), humanize.IBytes(uint64(float64(load.SourceBytes)/took)))
	}
	return fmt.Sprintf("Loaded %s into %s in %s (%s%s)%s", rows, load.Into(), Duration(load.Took()), size, load.ID, rejected)
}

// Duration spells a time with the digits that matter.
func Duration(d time.Duration) string {
	switch {
	case d >= time.Minute:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(10 * time.Millisecond).String()
	}
	return d.Round(time.Millisecond).String()
}
