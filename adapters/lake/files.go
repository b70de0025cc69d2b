package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
)

// ErrNoStage refuses a load that has nowhere to put its files.
var ErrNoStage = errors.New("needs a staging location that it can read")

// Stage plans the Parquet files, and adds their checks to the load. Adopts must be set by then.
func (l *Load) Stage(schema column.Schema, options parquet.Options) error {
	if l.Request.Stage == "" {
		where := worker.Hint{CommandLine: "with --stage or as the data source's HDFS_URI", VQL: "as the data source's HDFS_URI"}
		return worker.Errorf(worker.CodeUsage, "%s %w", l.Product, ErrNoStage).
			WithHint("give one, such as s3a://bucket/staging/ or hdfs://namenode/tmp/, %s", where)
	}
	format, err := parquet.NewFormat(schema, options)
	if err != nil {
		return err
	}
	l.Plan.Checks = append(l.Plan.Checks, format.Checks()...)
	isShared := properties.SharedStaging.Of(l.Request.Settings)
	l.Staging = &pipeline.Staging{Format: format, Folder: l.Request.Folder, Lasting: isShared || l.Adopts}
	return nil
}

func (l *Load) writeFiles(ctx context.Context, run *pipeline.Run) (err error) {
	l.Files, err = run.Stage(ctx, *l.Staging)
	return err
}

// StagingURI is the staging folder as Hadoop writes it.
func (l *Load) StagingURI() string {
	if l.Staging.Folder.IsLocal() {
		return "file://" + l.Staging.Folder.Path
	}
	return l.Staging.Folder.URI()
}

// HasRareCodec is true when the files have a codec that not every installation can read.
func (l *Load) HasRareCodec() bool {
	codec := properties.Compression.Of(l.Request.Settings)
	return codec == properties.LZO || codec == properties.Zstd
}

// explainUnreadable adds the remedies to a failure that the staged files may have
// caused. It names them all, since the engines have no code that tells the causes apart.
func (l *Load) explainUnreadable(err error) error {
	failure, failed := errors.AsType[*Failure](err)
	if !failed || !failure.MayConcernFiles || l.Staging == nil || l.Upload != nil {
		return err
	}
	settings, folder := l.Request.Settings, l.Staging.Folder
	remedies := []string{fmt.Sprintf("%s must be able to reach %s", l.Product, l.StagingURI())}
	hasOwners := folder.IsLocal() || strings.HasPrefix(folder.Root, "hdfs:")
	if hasOwners && !l.Staging.Lasting {
		remedies = append(remedies, fmt.Sprintf("if it runs as another user, set '%s' to true, since staged files are private",
			properties.SharedStaging.KeyFor(settings.Adapter())))
	}
	if l.HasRareCodec() {
		remedies = append(remedies, fmt.Sprintf("if it lacks the codec %s, set '%s' to snappy",
			properties.Compression.Of(settings), properties.Compression.KeyFor(settings.Adapter())))
	}
	return fmt.Errorf("%w (%s)", err, strings.Join(remedies, "; "))
}

// filesAtOnce is how many files are moved or opened together, which hides a store's delay.
const filesAtOnce = 8

// FilesMatch reports whether the staged files are just what the engine would write
// for a table: all of its columns, in its order, and none narrowed or padded.
func (l *Load) FilesMatch(table *Table) bool {
	differs := func(c column.Column) bool { return Native(c) != "" && Native(c) != l.TypeName(c.Type) }
	return slices.Equal(l.Schema, slices.Concat(table.Columns, l.Added)) && !slices.ContainsFunc(l.Schema, differs)
}

// onStore returns the folder on the staging store that has the path of an engine's
// URI. It drops the scheme and the host, which the engine may write in another way.
func onStore(staging storage.Location, uri string) storage.Location {
	return staging.At(regexp.MustCompile(`^\w+:(//[^/]*)?`).ReplaceAllString(uri, ""))
}

// IsOnStagingStore reports whether the staging store has a folder with the path of an engine's URI.
func (l *Load) IsOnStagingStore(ctx context.Context, uri string) bool {
	folder := onStore(l.Request.Folder, uri)
	entry, err := folder.Store.Stat(ctx, folder.Path)
	return err == nil && entry.IsDir
}

// MoveFiles moves the staged files into the folder of the work table.
func (l *Load) MoveFiles(ctx context.Context, uri string) error {
	from := l.Staging.Folder
	to := onStore(from, uri)
	// The folder's name is unique, so finding it proves that the store is the same.
	if !l.IsOnStagingStore(ctx, uri) || !strings.Contains(to.Path, l.Request.Tag) {
		return fmt.Errorf("%s is not on the store of the staging location", uri)
	}
	// A failure lets the other moves end, since one that is cut short may leave its file in both places.
	var moves errgroup.Group
	moves.SetLimit(filesAtOnce)
	for _, file := range l.Files {
		moves.Go(func() error { return to.Store.Rename(ctx, from.Join(file.Name).Path, to.Join(file.Name).Path) })
	}
	return moves.Wait()
}

func (l *Load) countOldFiles(ctx context.Context) (int64, error) {
	if !l.IsOnStagingStore(ctx, l.OldFolder) {
		return 0, fs.ErrNotExist
	}
	return l.CountFiles(ctx, l.OldFolder)
}

// CountFiles counts the rows in a table's folder on the staging store, by the footers of its Parquet files.
func (l *Load) CountFiles(ctx context.Context, uri string) (int64, error) {
	folder := onStore(l.Staging.Folder, uri)
	entries, err := folder.Store.List(ctx, folder.Path)
	var total atomic.Int64
	counts, ctx := errgroup.WithContext(ctx)
	counts.SetLimit(filesAtOnce)
	for _, entry := range entries {
		// The engines skip such files as _SUCCESS.
		if strings.IndexAny(path.Base(entry.Path), "._") == 0 {
			continue
		}
		counts.Go(func() error {
			rows, err := parquet.CountRows(ctx, storage.File{Location: folder.At(entry.Path), Entry: entry})
			total.Add(rows)
			return err
		})
	}
	err = cmp.Or(counts.Wait(), err)
	return total.Load(), err
}

// CheckArrived fails if a statement was committed with other rows than were sent.
func (l *Load) CheckArrived(arrived, sent int64) error {
	if arrived == sent {
		return nil
	}
	return worker.Errorf(worker.CodeTargetChanged, "%w: %d rows are known to have reached %s, but %d were sent",
		pipeline.ErrNotVerified, arrived, l.Target, sent).
		WithHint("look at the table, and at what else writes to it or to the staging location")
}

// CheckStaged fails if staged files are gone after the statement that read them.
// It is for an engine that does not say how many rows it wrote.
func (l *Load) CheckStaged(ctx context.Context) error {
	folder := l.Staging.Folder
	entries, err := folder.Store.List(ctx, folder.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		// The rows are committed, and nothing shows that any is missing.
		return nil
	}
	sizes := map[string]int64{}
	for _, entry := range entries {
		sizes[path.Base(entry.Path)] = entry.Size
	}
	var there, sent int64
	for _, file := range l.Files {
		sent += file.Rows
		if sizes[file.Name] == file.Size {
			there += file.Rows
		}
	}
	return l.CheckArrived(there, sent)
}
