package statetest

import (
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/catalog"
)

func viewRef(name string) catalog.Ref {
	return catalog.Ref{Kind: catalog.KindView, Name: catalog.Name{Database: "db", Name: name}}
}

func view(name string, uses ...string) catalog.Record {
	entry := catalog.Entry{Kind: catalog.KindView, Header: catalog.Header{Name: viewRef(name).Name}}
	record := catalog.Record{Entry: entry, Definition: []byte(name)}
	for _, used := range uses {
		record.Uses = append(record.Uses, viewRef(used))
	}
	return record
}

func elementNames(entries []catalog.Entry, err error) string {
	return names(must(entries, err), func(e catalog.Entry) string { return e.Name.Name })
}

func (s subject) catalogRecords() {
	ctx, writer, reader := s.Context(), s.store.Catalog(), s.other.Catalog()
	full := view("b")
	full.Class, full.Folder, full.Description = catalog.Summary, "/f", "it's é"
	full.Definition, full.OwnerID, full.Materialized = []byte{0, 0xff, '"'}, new(int64(0)), true
	elsewhere, wrapper, blank := view("A"), view("b"), view("B")
	elsewhere.Name.Database, wrapper.Kind, blank.Definition = "other", catalog.KindWrapper, []byte{}
	for _, record := range []catalog.Record{full, view("a"), elsewhere, wrapper, blank} {
		s.ok(writer.Put(ctx, record))
	}
	require.Equal(s, &full.Entry, found(reader.Entry(ctx, full.Ref())))
	require.Equal(s, &full.Definition, found(reader.Definition(ctx, full.Ref())))
	require.Empty(s, *found(reader.Definition(ctx, blank.Ref())))
	require.Equal(s, "B a b", elementNames(reader.List(ctx, catalog.KindView, "db")))
	require.Equal(s, "B a b A", elementNames(reader.List(ctx, catalog.KindView, "")))
	require.Equal(s, "b", elementNames(reader.OwnedBy(ctx, 0)))
	require.Equal(s, [][]byte{full.Definition}, must(reader.Materialized(ctx)))

	s.ok(writer.Put(ctx, view("b")))
	require.Equal(s, view("b").Entry, *found(reader.Entry(ctx, full.Ref())))
	require.Empty(s, must(reader.OwnedBy(ctx, 0)))
	require.Empty(s, must(reader.Materialized(ctx)))

	s.ok(writer.Delete(ctx, full.Ref()))
	require.Nil(s, found(reader.Entry(ctx, full.Ref())))
	require.Nil(s, found(reader.Definition(ctx, full.Ref())))
	require.NotNil(s, found(reader.Entry(ctx, wrapper.Ref())))
}

func (s subject) catalogLinks() {
	ctx, writer, reader := s.Context(), s.store.Catalog(), s.other.Catalog()
	for _, record := range []catalog.Record{view("z"), view("y", "z", "z"), view("x", "z"), view("w", "x", "y")} {
		s.ok(writer.Put(ctx, record))
	}
	require.Equal(s, "y x", elementNames(reader.Uses(ctx, viewRef("w"))))
	require.Equal(s, "y x w", elementNames(reader.Downstream(ctx, viewRef("z"))))

	s.ok(writer.Put(ctx, view("y")))
	require.Equal(s, "y x", elementNames(reader.Uses(ctx, viewRef("w"))), "a replaced element keeps its age and its dependents")
	require.Equal(s, "x w", elementNames(reader.Downstream(ctx, viewRef("z"))))

	require.ErrorIs(s, writer.Transact(ctx, func(tx catalog.Storage) error {
		s.ok(tx.Put(ctx, view("z", "w")))
		require.Equal(s, "z x w", elementNames(tx.Downstream(ctx, viewRef("z"))))
		return errUndo
	}), errUndo)

	s.ok(writer.Delete(ctx, viewRef("x")))
	s.ok(writer.Put(ctx, view("x")))
	require.Equal(s, "y", elementNames(reader.Uses(ctx, viewRef("w"))))
	require.Empty(s, must(reader.Downstream(ctx, viewRef("z"))))
}

func (s subject) key() {
	require.Equal(s, "first\n", must(s.store.Key().ReadOrSet("first\n")))
	require.Equal(s, "first\n", must(s.other.Key().ReadOrSet("second\n")))
	require.Equal(s, "first\n", must(s.other.Key().Read()))
	require.NotEmpty(s, s.store.Key().Location())
}
