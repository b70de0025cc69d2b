// Package files loads into a plain file or a folder of Parquet parts, on any store.
package files

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Target is a file or a folder.
type Target struct {
	// given is the location as the user spelt it, and at has its links followed,
	// so that a rename replaces the file behind a link rather than the link.
	given, at storage.Location
	kind      kind
	folder    bool

	// What the last Plan wrote, which a text file does not say of itself.
	schema   column.Schema
	settings *properties.Settings
}

var _ pipeline.Target = (*Target)(nil)

// ErrUnknownEnding refuses a target whose name does not say its format.
var ErrUnknownEnding = errors.New("the target is neither a data source nor a file that vqload writes; end it in .parquet, .csv or .dat, or in / for a folder of Parquet files")

// Locate reads a URI as a target. Its ending chooses the format.
func Locate(ctx context.Context, stores storage.Resolver, uri string) (*Target, error) {
	t := &Target{folder: strings.HasSuffix(uri, "/")}
	switch extension := strings.ToLower(path.Ext(uri)); {
	case t.folder, extension == ".parquet":
		t.kind = parquetKind{}
	case extension == ".csv":
		t.kind = csvKind{}
	case extension == ".dat":
		t.kind = datKind{}
	default:
		return nil, ErrUnknownEnding
	}
	var err error
	t.given, err = stores.Locate(ctx, uri)
	if err != nil {
		return nil, err
	}
	t.at = t.given.WithoutLinks()
	return t, nil
}

// Given is the location as the user spelt it.
func (t *Target) Given() storage.Location { return t.given }

// Holds reports whether a file is the target or lies in it, under any of its names.
func (t *Target) Holds(file storage.Location) bool { return t.at.Holds(file.WithoutLinks()) }

// Place is the store.
func (t *Target) Place() string { return cmp.Or(t.at.Root, "file://") }

// Name is the URI.
func (t *Target) Name() string { return t.at.URI() }

// Plan refuses what only a database can do.
func (t *Target) Plan(ctx context.Context, request pipeline.Request) (*pipeline.TargetPlan, error) {
	if err := refuseKeys(request); err != nil {
		return nil, err
	}
	plan := t.planFile
	if t.folder {
		plan = t.planFolder
	}
	load, err := plan(ctx, request)
	if err != nil {
		return nil, cmp.Or(t.asChange(err), err)
	}
	t.schema, t.settings = load.Schema, request.Settings
	return load, nil
}

func refuseKeys(request pipeline.Request) error {
	if request.Mode == pipeline.Upsert {
		return worker.Misuse("rows in a file cannot be updated; use the mode create, append or replace, or load into a database")
	}
	return adapters.RefusePartitions("plain files", request.Settings)
}

// bind matches the source to the columns that are there, if any. It returns
// the plan so far, and the format of files with all the target's columns.
func bind(name string, k kind, existing column.Schema, request pipeline.Request) (*pipeline.TargetPlan, checkedFormat, error) {
	var table *adapters.Table
	if existing != nil {
		table = &adapters.Table{Columns: existing, Closed: true}
	}
	binding, err := adapters.Bind(adapters.TableName{Name: name}, table, request, func(c column.Column) (column.Column, error) {
		return k.column(c, request.Settings)
	})
	if err != nil {
		return nil, nil, err
	}
	load := binding.Load()
	own, err := k.format(load.Schema, request.Settings)
	if err != nil {
		return nil, nil, err
	}
	load.Checks = own.Checks()
	if k != (parquetKind{}) {
		// Text spells every value, and a header says nothing of types.
		load.TakesInfinity, load.Fixed = true, nil
	}
	if existing == nil {
		return load, own, nil
	}
	whole, err := k.format(existing, request.Settings)
	return load, whole, err
}

// ReadBack opens what is there as a source. It is nil when nothing is.
func (t *Target) ReadBack(ctx context.Context) (pipeline.Source, error) {
	files, err := storage.Expand(ctx, t.at)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return t.kind.open(ctx, files, t.schema, t.settings)
}

// leftover is a Run.Temporary: a path to remove, or with a tag, the unfinished
// file of a path that stays.
type leftover struct {
	Path string `json:"path"`
	Tag  string `json:"tag,omitempty"`
}

// receipt says what a publish does. One field is set, or none if it did nothing.
type receipt struct {
	File  *fileReceipt `json:"file,omitempty"`
	Swap  *swap        `json:"swap,omitempty"`
	Merge *merge       `json:"merge,omitempty"`
}

func note[T leftover | receipt](value T) string {
	text, _ := json.Marshal(value) // plain strings and numbers cannot fail
	return string(text)
}

// Discard removes a leftover.
func (t *Target) Discard(ctx context.Context, name string) error {
	var left leftover
	if err := json.Unmarshal([]byte(name), &left); err != nil {
		return err
	}
	if left.Tag == "" {
		return t.at.Store.Remove(ctx, left.Path)
	}
	if store, ok := t.at.Store.(storage.Abandoner); ok {
		return store.Abandon(ctx, left.Path, left.Tag)
	}
	return nil
}

// Recover looks at what a publish left, and completes or undoes it.
func (t *Target) Recover(ctx context.Context, text string) (outcome pipeline.Outcome, err error) {
	var r receipt
	var folder publisher
	switch err := json.Unmarshal([]byte(text), &r); {
	case err != nil:
		return pipeline.Unknown, err
	case r.File != nil:
		return r.File.recover(ctx, t.at.Store)
	case r.Swap != nil:
		folder = r.Swap
	case r.Merge != nil:
		folder = r.Merge
	default:
		return pipeline.NotPublished, nil
	}
	err = folder.locked(ctx, t.at, func(ctx context.Context) (err error) {
		outcome, err = folder.recover(ctx, t.at.Store)
		return err
	})
	return outcome, err
}

func exists(ctx context.Context, store storage.Store, path string) (bool, error) {
	_, err := store.Stat(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
