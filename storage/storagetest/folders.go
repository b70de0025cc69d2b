package storagetest

import (
	"io/fs"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/storage"
)

func (s Subject) missingPaths(t *testing.T, folder storage.Location) {
	ctx, store, missing := t.Context(), folder.Store, folder.Join("no", "such")
	_, err := store.Stat(ctx, missing.Path)
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = store.Open(ctx, missing.Path)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.ErrorContains(t, err, missing.Path)
	require.ErrorIs(t, store.Rename(ctx, missing.Path, folder.Join("to").Path), fs.ErrNotExist)
	require.NoError(t, store.Remove(ctx, missing.Path))
	s.RequireOnly(t, missing)
}

func (s Subject) statAndList(t *testing.T, folder storage.Location) {
	writeNamed(t, folder, "d/z", "d/a/b", "d/a.x", "d/_hidden", "d2/other")
	s.RequireOnly(t, folder.Join("d"), "_hidden", "a.x", "a/b", "z")
	s.RequireOnly(t, folder.Join("d/z"))

	entry, err := folder.Store.Stat(t.Context(), folder.Join("d/a/b").Path)
	require.NoError(t, err)
	require.Equal(t, storage.Entry{Path: folder.Join("d/a/b").Path, Size: 5, Modified: entry.Modified, Version: entry.Version}, entry)
	require.WithinDuration(t, time.Now(), entry.Modified, time.Hour)
	listed, err := folder.Store.List(t.Context(), folder.Join("d/a").Path)
	require.NoError(t, err)
	require.Equal(t, entry.Size, listed[0].Size)
	require.Equal(t, entry.Version, listed[0].Version)
	require.True(t, entry.Modified.Equal(listed[0].Modified))

	for _, path := range []string{folder.Join("d").Path, "/"} {
		entry, err = folder.Store.Stat(t.Context(), path)
		require.NoError(t, err)
		require.True(t, entry.IsDir, path)
	}
}

func (s Subject) rename(t *testing.T, folder storage.Location) {
	writeNamed(t, folder, "a", "b", "d/1", "d/e/2", "d2/3")
	rename := func(from, to string) error {
		return folder.Store.Rename(t.Context(), folder.Join(from).Path, folder.Join(to).Path)
	}
	require.ErrorIs(t, rename("a", "b"), fs.ErrExist)
	require.ErrorIs(t, rename("a", "a"), fs.ErrExist)
	require.ErrorIs(t, rename("a", "d"), fs.ErrExist)
	require.ErrorIs(t, rename("d", "d2"), fs.ErrExist)
	require.NoError(t, rename("a", "x/y/a"))
	require.NoError(t, rename("d", "z/d"))
	s.RequireOnly(t, folder, "b", "d2/3", "x/y/a", "z/d/1", "z/d/e/2")
	require.Equal(t, "b", string(Read(t, folder.Join("b"))))
	require.Equal(t, "d/e/2", string(Read(t, folder.Join("z/d/e/2"))))
}

func (s Subject) removeSparesSiblings(t *testing.T, folder storage.Location) {
	writeNamed(t, folder, "d/1", "d/e/2", "d2/3", "d.txt", "f", "f2")
	require.NoError(t, folder.Store.Remove(t.Context(), folder.Join("d").Path))
	require.NoError(t, folder.Store.Remove(t.Context(), folder.Join("f").Path))
	s.RequireOnly(t, folder, "d.txt", "d2/3", "f2")
}

func (Subject) expand(t *testing.T, folder storage.Location) {
	writeNamed(t, folder, "a.csv", "a1.csv", "a[1].csv", "b.txt", "_SUCCESS", ".a.csv", "_tmp/c.csv", "y=1/c.csv", "y=1/_d.csv",
		"y=2/m/e.csv", "[x]/f.txt")
	for pattern, want := range map[string][]string{
		"":                {"[x]/f.txt", "a.csv", "a1.csv", "a[1].csv", "b.txt", "y=1/c.csv", "y=2/m/e.csv"},
		"_SUCCESS":        {"_SUCCESS"},
		"_tmp":            {"_tmp/c.csv"},
		"a[1].csv":        {"a[1].csv"},
		"a[12].csv":       {"a1.csv"},
		"[x]/*.txt":       {"[x]/f.txt"},
		"*.csv":           {"a.csv", "a1.csv", "a[1].csv"},
		"*/*.csv":         {"y=1/c.csv"},
		"y=*":             {"y=1/c.csv", "y=2/m/e.csv"},
		"**/[ce].csv":     {"y=1/c.csv", "y=2/m/e.csv"},
		"*/_*.csv":        {"y=1/_d.csv"},
		"{b.txt,y=1/c.*}": {"b.txt", "y=1/c.csv"},
	} {
		require.Equal(t, want, expand(t, folder, pattern), pattern)
	}
	for _, pattern := range []string{"none.csv", "*.parquet", "none/*"} {
		_, err := storage.Expand(t.Context(), folder.Join(pattern))
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.ErrorContains(t, err, folder.Join(pattern).URI())
	}
	_, err := storage.Expand(t.Context(), folder.Join("a[.csv"))
	require.ErrorContains(t, err, "valid pattern")
}

func expand(t *testing.T, folder storage.Location, pattern string) []string {
	t.Helper()
	files, err := storage.Expand(t.Context(), folder.Join(pattern))
	require.NoError(t, err, pattern)
	var names []string
	for _, file := range files {
		names = append(names, relative(folder, file.Path))
	}
	return names
}
