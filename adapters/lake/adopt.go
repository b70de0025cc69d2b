package lake

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// FilesAtOnce is how many files are moved or opened together, which hides a store's delay.
const FilesAtOnce = 8

// Fit reports whether files of the loaded columns are just what an engine would
// write: all of the table's columns, in its order, and none narrowed or padded.
func Fit(d adapters.Dialect, loaded, all column.Schema) bool {
	differs := func(c column.Column) bool { return Native(c) != "" && Native(c) != d.TypeName(c.Type) }
	return slices.Equal(loaded, all) && !slices.ContainsFunc(loaded, differs)
}

// FindFolder looks on the staging store for a folder that an engine has named.
// It drops the scheme and the host, which the engine may spell in another way.
func FindFolder(ctx context.Context, staging storage.Location, uri string) (folder storage.Location, found bool) {
	folder = staging.At(regexp.MustCompile(`^\w+:(//[^/]*)?`).ReplaceAllString(uri, ""))
	entry, err := folder.Store.Stat(ctx, folder.Path)
	return folder, err == nil && entry.IsDir
}

// Adopt moves staged files into the folder of a load's work table, and returns that.
func Adopt(ctx context.Context, staging storage.Location, files []pipeline.StagedFile, uri, tag string) (storage.Location, error) {
	// The folder's name is unique, so finding it proves that the store is the same.
	to, found := FindFolder(ctx, staging, uri)
	if !found || !strings.Contains(to.Path, tag) {
		return to, fmt.Errorf("%s is not on the store of the staging location", uri)
	}
	// A failure lets the others end, since one that is cut short may leave its file in both places.
	var moves errgroup.Group
	moves.SetLimit(FilesAtOnce)
	for _, file := range files {
		moves.Go(func() error { return to.Store.Rename(ctx, staging.Join(file.Name).Path, to.Join(file.Name).Path) })
	}
	return to, moves.Wait()
}

// Rewrites is the notice for files that a table could not adopt. Those that did
// move are not read twice, and counting the table makes sure.
func Rewrites(engine string, cause error) string {
	return fmt.Sprintf("%s rewrites the rows, which is slower, since the staged files could not be moved to the table: %v", engine, cause)
}
