package load

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/vqload/vqload/adapters/files"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
)

// refuseOwnSource keeps a load from reading what it writes, unless the user
// gave the same name for both.
func refuseOwnSource(plan pipeline.Plan, source pipeline.SourceInfo) error {
	target, isFile := plan.Target.(*files.Target)
	for _, listing := range source.Listings {
		if !isFile || isMissingLocally(target.Given()) || isOnPurpose(listing, target, plan.Request.Mode) {
			continue
		}
		own := slices.IndexFunc(listing.Files, func(file storage.File) bool { return target.Holds(file.Location) })
		if own >= 0 {
			return &worker.Error{
				Code: worker.CodeRefused, Place: listing.At.URI(),
				Err:  fmt.Errorf("the source includes %s, so the load would read its own target", listing.Files[own].URI()),
				Hint: worker.Hintf("move the target out of the source, or narrow the source; to rewrite in place, give both the same path"),
			}
		}
	}
	rejects := plan.RejectFile
	if rejects.Store == nil || properties.MaxErrors.Of(plan.Request.Settings).IsZero() {
		return nil
	}
	refuse := func(cause string) error {
		hint := worker.Hintf("choose a path elsewhere with %s", worker.Option(properties.RejectFile.Declaration, ""))
		return &worker.Error{Code: worker.CodeRefused, Err: fmt.Errorf("the reject file %s %s", rejects.URI(), cause), Hint: hint}
	}
	if isFile && target.Holds(rejects) {
		return refuse("is the target, or lies in it")
	}
	for _, listing := range source.Listings {
		if listing.Takes(rejects) {
			return refuse("would be read as part of " + listing.At.URI() + " the next time")
		}
	}
	return nil
}

// isMissingLocally spares a first load following the links of all its files.
func isMissingLocally(at storage.Location) bool {
	if !at.IsLocal() {
		return false
	}
	_, err := os.Stat(at.Path)
	return errors.Is(err, fs.ErrNotExist)
}

// isOnPurpose reports whether the source's path spells out the target's. A glob
// that feeds its own folder is so only in a replace, as an append would grow with each run.
func isOnPurpose(listing storage.Listing, target *files.Target, mode pipeline.Mode) bool {
	return target.Given().Holds(listing.Folder()) && (!listing.IsGlob() || mode != pipeline.Append)
}
