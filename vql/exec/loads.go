package exec

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

func whole(n int64) string { return strconv.FormatInt(n, 10) }

func seconds(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 3, 64) }

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return string(column.AppendTimestamp(nil, t.Truncate(time.Second).UnixMicro(), "+00:00"))
}

func (x *execution) listLoads(ctx context.Context, limit *syntax.Count) error {
	const usual = 100
	most := usual
	if limit != nil {
		most = int(*limit)
	}
	loads, err := x.Loads(ctx, most)
	if err != nil {
		return err
	}
	if limit == nil && len(loads) == usual {
		x.sink.Notice("these are the latest loads; LIST LOADS LIMIT 1000 shows more")
	}
	list := newListing("id text, status text, target text, rows long, rejected long, bytes long, started timestamptz, seconds decimal(18,3), trigger text")
	for _, l := range loads {
		list.add(l.ID, string(l.Status), l.Into(), whole(l.Written), whole(l.Rejected), whole(l.SourceBytes), moment(l.Started), seconds(l.Took()), l.Trigger)
	}
	return x.emit(ctx, list.source())
}

// details is a listing of names and values that leaves out what is empty.
type details struct{ *listing }

func newDetails() details { return details{newListing("name text, value text")} }

// put takes names and values in turn.
func (d details) put(pairs ...string) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if pairs[1] != "" {
			d.add(pairs[0], pairs[1])
		}
	}
}

func (x *execution) descLoad(ctx context.Context, id string) error {
	l, err := x.Load(ctx, id)
	if err != nil {
		return err
	}
	d := newDetails()
	d.put("id", l.ID, "status", string(l.Status), "error", l.Error, "operation", l.Operation, "user", l.User, "trigger", l.Trigger,
		"source", l.Source, "place", l.Place, "target", l.Target, "mode", string(l.Mode),
		"rows read", whole(l.Read), "rows loaded", whole(l.Written), "rows rejected", whole(l.Rejected), "reject file", l.Trace.RejectFile,
		"bytes read", whole(l.SourceBytes), "bytes written", whole(l.OutputBytes),
		"started", moment(l.Started), "ended", moment(l.Ended), "seconds", seconds(l.Took()), "stage", string(l.Stage))
	if l.Removed != nil {
		d.put("rows removed", whole(*l.Removed))
	}
	for _, skipped := range l.Skipped {
		d.put("skipped", skipped.String())
	}
	for _, stage := range l.Times {
		d.put("seconds to "+string(stage.Stage), seconds(stage.Took))
	}
	for _, setting := range l.Settings {
		d.put("setting", setting.Key+" = "+setting.Text+" ("+string(setting.Level)+")")
	}
	for _, statement := range l.Statements {
		d.put("statement", strings.ReplaceAll(statement, "\n", " "))
	}
	for _, reject := range l.Rejects {
		d.put("rejected row", reject)
	}
	return x.emit(ctx, d.source())
}
