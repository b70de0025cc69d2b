package files

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker/pipeline"
)

// swap puts a new folder in the place of the old one.
type swap struct {
	Folder string `json:"folder"`
	New    string `json:"new"`
	Old    string `json:"old"`
	// Witness names a file that only the new folder has.
	Witness string `json:"witness"`
}

const asideEnding = "old"

func newSwap(folder, tag string) *swap {
	return &swap{Folder: folder, New: path.Join(path.Dir(folder), "_"+tag), Old: storage.UnfinishedPrefix(folder, tag) + asideEnding}
}

func (s *swap) stagingFolder() string { return s.New }

func (s *swap) prepare(run *pipeline.Run, files []pipeline.StagedFile) (receipt, error) {
	s.Witness = files[0].Name
	return receipt{Swap: s}, run.Temporary(leftovers.Encode(leftover{Path: s.Old}))
}

func (s *swap) locked(ctx context.Context, at storage.Location, do func(context.Context) error) error {
	return lockBeside(ctx, at.At(s.Folder), tagOf(s.New), do)
}

func (s *swap) publish(ctx context.Context, at storage.Location) error {
	if at.IsLocal() && exchange(s.New, s.Folder) {
		return nil
	}
	if err := at.Store.Rename(ctx, s.Folder, s.Old); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return at.Store.Rename(ctx, s.New, s.Folder)
}

// recover puts the old folder back if the new one did not arrive.
func (s *swap) recover(ctx context.Context, store storage.Store) (pipeline.Outcome, error) {
	if arrived, err := exists(ctx, store, path.Join(s.Folder, s.Witness)); err != nil || arrived {
		return pipeline.Published, err
	}
	return pipeline.NotPublished, s.putBack(ctx, store)
}

// putBack leaves a folder that another load has published since.
func (s *swap) putBack(ctx context.Context, store storage.Store) error {
	err := store.Rename(ctx, s.Old, s.Folder)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// undoKilledSwaps puts back a folder that is missing because a load from another
// home folder was killed between its two renames. It needs the folder's lock.
func undoKilledSwaps(ctx context.Context, folder storage.Location) error {
	walker, canWalk := folder.Store.(storage.Walker)
	if !canWalk {
		return nil
	}
	var tags []string
	_, err := walker.Walk(ctx, path.Dir(folder.Path), func(sibling string) bool {
		rest, isSibling := strings.CutPrefix(sibling, storage.SiblingPrefix(folder.Path))
		if tag, isAside := strings.CutSuffix(rest, "."+asideEnding); isSibling && isAside {
			tags = append(tags, tag)
		}
		return false
	})
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	for _, tag := range tags {
		killed := newSwap(folder.Path, tag)
		halfway, err := exists(ctx, folder.Store, killed.New)
		if halfway {
			err = killed.putBack(ctx, folder.Store)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
