package load_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

func TestTheHistoryKeepsWhatRerunsAndRecoveryNeed(t *testing.T) {
	w := newWorld(t)
	aged := func(id, trigger string, days int, change func(*history.Record)) string {
		load := w.appending(id, "1")
		load.Trigger = trigger
		record := w.load(load)
		record.Started, record.Ended = record.Started.AddDate(0, 0, -days), record.Ended.AddDate(0, 0, -days)
		if change != nil {
			change(&record)
		}
		w.bury(record)
		return record.ID
	}
	const nightly = history.ScheduleTrigger + "nightly"
	gone := []string{
		aged("", "", 31, nil),
		aged("night_{time}", "", 31, nil),
		aged("failed", "", 31, func(r *history.Record) { r.Status, r.Trace = history.Failed, pipeline.Trace{} }),
		aged("first_run", nightly, 33, nil),
	}
	kept := []string{
		aged("last_run", nightly, 32, nil),
		aged("", "", 29, nil),
		aged("named", "", 400, nil),
		aged("queued", "background", 400, nil),
		aged("unknown", "", 400, func(r *history.Record) { r.Status, r.Trace = history.Unknown, pipeline.Trace{} }),
		aged("", "", 400, func(r *history.Record) { r.Place, r.Trace = "elsewhere", pipeline.Trace{Receipt: "in doubt"} }),
		aged("", "", 400, func(r *history.Record) { r.Ended = time.Now() }),
	}
	w.load(w.appending("", "1"))

	for _, id := range gone {
		_, err := w.Describe(id)
		require.ErrorIs(t, err, history.ErrNoLoad, id)
	}
	for _, id := range kept {
		_, err := w.Describe(id)
		require.NoError(t, err)
	}
	named := w.load(w.appending("named", "1"))
	require.True(t, named.Earlier)
	require.EqualValues(t, 1, named.Written)
	require.Empty(t, named.Schema)

	_, err := w.Properties.Set("vqload.history.days", "28")
	require.NoError(t, err)
	w.load(w.appending("", "1"))
	_, err = w.Describe(kept[1])
	require.ErrorIs(t, err, history.ErrNoLoad)
}
