package output

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
)

// Report returns the lines that tell a user what a load did. A load that failed has none, since its error tells.
func Report(load history.Record) (lines []string) {
	if load.Error != "" || load.Status != history.Done && load.Status != history.DryRun {
		return nil
	}
	for _, reject := range load.Rejects {
		lines = append(lines, "rejected: "+reject)
	}
	return append(lines, summary(load))
}

func summary(load history.Record) string {
	rows, others := worker.Count(load.Written, "row"), otherRows(load)
	switch {
	case load.Earlier:
		return fmt.Sprintf("%s was already done: %s into %s%s; nothing was loaded again", load.ID, rows, load.Into(), others)
	case load.Status == history.DryRun:
		return fmt.Sprintf("Dry run: would load %s into %s%s; nothing was changed", rows, load.Into(), others)
	}
	size := ""
	if took := load.Took().Seconds(); load.SourceBytes > 0 && took > 0 {
		size = fmt.Sprintf("%s, %s/s, ", humanize.IBytes(uint64(load.SourceBytes)), humanize.IBytes(uint64(float64(load.SourceBytes)/took)))
	}
	return fmt.Sprintf("Loaded %s into %s in %s (%s%s)%s", rows, load.Into(), formatDuration(load.Took()), size, load.ID, others)
}

// otherRows accounts for the rows and lines that are not among those loaded.
func otherRows(load history.Record) (text string) {
	if load.Removed != nil {
		text += "; " + worker.Count(*load.Removed, "old row") + " removed"
	}
	var skipped []string
	for _, lines := range load.Skipped {
		skipped = append(skipped, lines.String())
	}
	if skipped != nil {
		text += "; " + english.WordSeries(skipped, "and") + " skipped"
	}
	if load.Rejected > 0 {
		text += "; " + worker.Count(load.Rejected, "row") + " rejected"
	}
	if load.Rejected > 0 && load.Trace.RejectFile != "" {
		text += ", in " + load.Trace.RejectFile
	}
	return text
}

// formatDuration keeps only the digits that matter.
func formatDuration(d time.Duration) string {
	switch {
	case d >= time.Minute:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(10 * time.Millisecond).String()
	}
	return d.Round(time.Millisecond).String()
}
