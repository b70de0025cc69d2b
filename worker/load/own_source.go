package load

import (
	"fmt"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
)

// fileTarget is a target that lies among files, where a source or a reject file may overlap it.
type fileTarget interface {
	RefuseAsSource(listing storage.Listing, mode pipeline.Mode) error
	Holds(file storage.Location) bool
}

// refuseOwnSource keeps a load from reading what it writes, be that its target or its reject file.
func refuseOwnSource(plan pipeline.Plan, source pipeline.SourceInfo) error {
	target, isFile := plan.Target.(fileTarget)
	if isFile {
		for _, listing := range source.Listings {
			if err := target.RefuseAsSource(listing, plan.Request.Mode); err != nil {
				return err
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
