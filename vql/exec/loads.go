package exec

import (
	"context"
	"strings"

	"github.com/vqload/vqload/vql/syntax"
)

func handleCancelLoad(_ *Session, st *syntax.CancelLoad) command {
	return command{
		name: "CANCEL LOAD", runsInReadOnly: true,
		needs: anyUser, // CancelLoad asks whose load it is.
		run:   func(ctx context.Context, r *request) error { return r.CancelLoad(ctx, string(st.ID)) },
	}
}

func listLoads(ctx context.Context, r *request, limit *syntax.Count) (*listing, error) {
	const usual = 100
	most := usual
	if limit != nil {
		most = int(*limit)
	}
	loads, err := r.Loads(ctx, most)
	if err != nil {
		return nil, err
	}
	if limit == nil && len(loads) == usual {
		r.sink.Notice("these are the latest loads; LIST LOADS LIMIT 1000 shows more")
	}
	list := newListing("id text, status text, target text, rows long, rejected long, bytes long, " +
		"started timestamptz, seconds decimal(18,3), trigger text")
	for _, l := range loads {
		list.add(l.ID, string(l.Status), l.Into(), formatInt(l.Written), formatInt(l.Rejected), formatInt(l.SourceBytes),
			formatTime(l.Started), formatSeconds(l.Took()), l.Trigger)
	}
	return list, nil
}

func descLoad(ctx context.Context, r *request, id string) (*listing, error) {
	l, err := r.Load(ctx, id)
	if err != nil {
		return nil, err
	}
	d := newDetails()
	d.addDetails("id", l.ID, "status", string(l.Status), "error", l.Error, "operation", l.Operation, "user", l.User, "trigger", l.Trigger,
		"source", l.Source, "place", l.Place, "target", l.Target, "mode", string(l.Mode),
		"rows read", formatInt(l.Read), "rows loaded", formatInt(l.Written), "rows rejected", formatInt(l.Rejected),
		"reject file", l.Trace.RejectFile, "bytes read", formatInt(l.SourceBytes), "bytes written", formatInt(l.OutputBytes),
		"started", formatTime(l.Started), "ended", formatTime(l.Ended), "seconds", formatSeconds(l.Took()), "stage", string(l.Stage))
	if l.Removed != nil {
		d.addDetails("rows removed", formatInt(*l.Removed))
	}
	for _, skipped := range l.Skipped {
		d.addDetails("skipped", skipped.String())
	}
	for _, stage := range l.Times {
		d.addDetails("seconds to "+string(stage.Stage), formatSeconds(stage.Took))
	}
	for _, setting := range l.Settings {
		d.addDetails("setting", setting.Key+" = "+setting.Text+" ("+string(setting.Level)+")")
	}
	for _, statement := range l.Statements {
		d.addDetails("statement", strings.ReplaceAll(statement, "\n", " "))
	}
	for _, reject := range l.Rejects {
		d.addDetails("rejected row", reject)
	}
	return d, nil
}
