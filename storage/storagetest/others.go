package storagetest

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/storage"
)

func replacing(t *testing.T, file storage.Location) storage.CreateOptions {
	t.Helper()
	entry, err := file.Store.Stat(t.Context(), file.Path)
	require.NoError(t, err)
	return storage.CreateOptions{IfVersion: entry.Version}
}

func (s Subject) ifVersion(t *testing.T, folder storage.Location) {
	file := folder.Join("file")
	Write(t, file, []byte("old"))
	options := replacing(t, file)
	small, large := Start(t, file, options, Content(10)), Start(t, file, options, Content(LargeSize))
	require.NoError(t, Start(t, file, options, []byte("new")).Commit())
	require.ErrorIs(t, small.Commit(), storage.ErrChanged)
	require.ErrorIs(t, large.Commit(), storage.ErrChanged)
	require.Equal(t, "new", string(s.ReadBack(t, file)))

	require.NoError(t, Start(t, file, replacing(t, file), Content(LargeSize)).Commit())
	late := Start(t, file, replacing(t, file), Content(10))
	require.NoError(t, file.Store.Remove(t.Context(), file.Path))
	require.ErrorIs(t, late.Commit(), storage.ErrChanged)
	s.RequireOnly(t, folder)
}

func (s Subject) oneOfManyWins(t *testing.T, folder storage.Location) {
	file := folder.Join("file")
	Write(t, file, []byte("old"))
	options := replacing(t, file)
	writers := make([]storage.Writer, 4)
	for i := range writers {
		writers[i] = Start(t, file, options, Content(i+10))
	}
	var commits errgroup.Group
	var winners, size atomic.Int64
	for i, writer := range writers {
		commits.Go(func() error {
			err := writer.Commit()
			if err == nil {
				winners.Add(1)
				size.Store(int64(i + 10))
			}
			if errors.Is(err, storage.ErrChanged) {
				return nil
			}
			return err
		})
	}
	require.NoError(t, commits.Wait())
	require.EqualValues(t, 1, winners.Load())
	RequireSame(t, Content(int(size.Load())), s.ReadBack(t, file))
}

func (s Subject) lock(t *testing.T, folder storage.Location) {
	var holders, turns atomic.Int32
	var contenders errgroup.Group
	for range 3 {
		contenders.Go(func() error {
			return folder.Store.WithLock(t.Context(), folder.Join("file").Path, rand.Text(), func(ctx context.Context) error {
				defer holders.Add(-1)
				turns.Add(holders.Add(1))
				_, err := folder.Store.List(ctx, folder.Path)
				return err
			})
		})
	}
	require.NoError(t, contenders.Wait())
	require.EqualValues(t, 3, turns.Load())
	s.RequireOnly(t, folder)
}

func list(t *testing.T, at storage.Location) storage.Listing {
	t.Helper()
	listing, err := storage.List(t.Context(), at)
	require.NoError(t, err)
	return listing
}

func (s Subject) checkListing(t *testing.T, folder storage.Location) {
	writeNamed(t, folder, "a", "b")
	all, one := list(t, folder), list(t, folder.Join("b"))
	writeNamed(t, folder, "arrived")
	require.NoError(t, errors.Join(all.Check(t.Context()), one.Check(t.Context())))

	Write(t, folder.Join("b"), []byte("B"))
	require.ErrorIs(t, all.Check(t.Context()), storage.ErrChanged)
	require.ErrorIs(t, one.Check(t.Context()), storage.ErrChanged)

	one = list(t, folder.Join("b"))
	require.NoError(t, folder.Store.Remove(t.Context(), folder.Join("b").Path))
	require.ErrorIs(t, one.Check(t.Context()), storage.ErrChanged)
}

func (s Subject) tables(t *testing.T, folder storage.Location) {
	writeNamed(t, folder,
		"lake/delta/_delta_log/0.json", "lake/delta/day=1/a.parquet",
		"hudi/.hoodie/hoodie.properties", "hudi/eu/.hoodie_partition_metadata", "hudi/eu/a.parquet",
		"ice/metadata/v1.metadata.json", "ice/data/day=1/a.parquet",
		"acid/delta_0000001_0000001_0000/000000_0",
		"job/_temporary/0/b.csv", "job/a.csv",
		"plain/delta_20240101_20240102/a.parquet", "plain/metadata/about.txt", "plain/_temporary/x", "plain/_SUCCESS")
	for source, named := range map[string]string{
		"lake": "Delta Lake", "lake/delta/day=1": "Delta Lake", "lake/*/*/*.parquet": "Delta Lake", "lake/delta/day=1/*": "Delta Lake",
		"hudi": "Hudi", "hudi/eu": "Hudi",
		"ice": "Iceberg", "ice/data/day=1": "Iceberg", "i*/data/**/*.parquet": "Iceberg",
		"acid": "Hive ACID", "job": "_temporary", "job/*.csv": "_temporary",
	} {
		require.ErrorContains(t, list(t, folder.Join(source)).RefuseTables(t.Context()), named, source)
	}
	for _, source := range []string{"plain", "p*", "lake/delta/day=1/a.parquet"} {
		require.NoError(t, list(t, folder.Join(source)).RefuseTables(t.Context()), source)
	}
	for _, target := range []string{"lake", "lake/delta", "lake/delta/day=2", "hudi/eu", "ice", "ice/data"} {
		_, err := storage.ListPlainFolder(t.Context(), folder.Join(target))
		require.ErrorAs(t, err, new(*storage.TableError), target)
	}
	require.ErrorAs(t, storage.RefuseTableFile(t.Context(), folder.Join("lake/delta/new.parquet")), new(*storage.TableError))
	require.NoError(t, storage.RefuseTableFile(t.Context(), folder.Join("lake/new.parquet")))
}
