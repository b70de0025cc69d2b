package statetest

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/history"
)

func minute(n int) time.Time { return time.Date(2026, 1, 1, 0, n, 0, 0, time.UTC) }

func load(id string, started int, status history.Status) *history.Record {
	return &history.Record{ID: id, Started: minute(started), Status: status}
}

func loadIDs(records []history.Record, err error) string {
	return names(must(records, err), func(r history.Record) string { return r.ID })
}

func (s subject) historyRecords() {
	writer, reader := s.store.History(), s.other.History()
	s.ok(writer.Open())
	first := load("first", 1, history.Running)
	first.Error = "a NUL \x00 and é"
	require.True(s, must(writer.Add(load("third", 3, history.Running))))
	require.True(s, must(writer.Add(first)))
	require.False(s, must(reader.Add(load("first", 9, history.Done))))
	s.ok(writer.Put(load("second", 2, history.Done)))
	require.Equal(s, first, found(reader.Find("first")))
	require.Nil(s, found(reader.Find("FIRST")))
	require.Equal(s, "third second", loadIDs(reader.Latest(2)))
	require.Equal(s, "first third", loadIDs(reader.Unfinished()))

	s.ok(writer.PutDurably(load("first", 4, history.Done)))
	require.Equal(s, "first third second", loadIDs(reader.Latest(10)))
	require.Equal(s, "third", loadIDs(reader.Unfinished()))
}

func (s subject) historyAfter() {
	writer, reader := s.store.History(), s.other.History()
	var mark int64
	requireNew := func(want ...string) {
		s.Helper()
		records, now, err := reader.After(mark)
		s.ok(err)
		var ids []string
		for _, r := range records {
			ids = append(ids, r.ID)
		}
		require.ElementsMatch(s, want, ids)
		mark = now
	}
	requireNew()
	s.ok(writer.Put(load("running", 1, history.Running)))
	s.ok(writer.Put(load("done", 2, history.Done)))
	requireNew("running", "done")
	requireNew("running")
	s.ok(writer.Put(load("done", 2, history.Done)))
	requireNew("running", "done")
	s.ok(writer.Shorten(load("done", 2, history.Done)))
	s.ok(writer.Put(load("running", 1, history.Failed)))
	requireNew("running")
	requireNew()
}

func (s subject) historyRetention() {
	writer, reader := s.store.History(), s.other.History()
	a, b, c := load("a", 1, history.Done), load("b", 2, history.Done), load("c", 3, history.Done)
	for _, r := range []*history.Record{c, b, a} {
		r.Trigger, r.Target = "schedule s", "t"
	}
	c.Target = "another"
	for _, r := range []*history.Record{c, b, a, load("running", 0, history.Running)} {
		s.ok(writer.Put(r))
	}
	require.Equal(s, "a b", loadIDs(reader.Prunable(minute(3), 10)))
	require.Equal(s, "a", loadIDs(reader.Prunable(minute(3), 1)))
	require.True(s, must(reader.HasSuccessor(a)))
	require.False(s, must(reader.HasSuccessor(b)))

	a.Source = "shortened"
	s.ok(writer.Shorten(a))
	s.ok(writer.Delete("b"))
	require.Equal(s, a, found(reader.Find("a")))
	require.Nil(s, found(reader.Find("b")))
	require.Equal(s, "c", loadIDs(reader.Prunable(minute(9), 10)))
	s.ok(writer.Put(a))
	require.Equal(s, "a c", loadIDs(reader.Prunable(minute(9), 10)), "a record that is put again is whole again")
}

func (s subject) historyScratch() {
	writer, reader := s.store.History(), s.other.History()
	table := adapters.TableName{Schema: "s", Name: "t"}
	s.ok(writer.AddScratch("here", table))
	s.ok(writer.AddScratch("there", adapters.TableName{Name: "u"}))
	require.Equal(s, []adapters.TableName{table}, must(reader.Scratch("here")))
	s.ok(writer.RemoveScratch(table))
	require.Empty(s, must(reader.Scratch("here")))
	require.Len(s, must(reader.Scratch("there")), 1)
}
