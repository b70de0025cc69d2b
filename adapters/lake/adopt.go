package lake

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker/column"
)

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
