package load

import (
	"context"
	"errors"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/files"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
)

const standardOutput = files.StandardOutput

// resolve finds the target, and the settings that the load keeps to its end.
func (j *job) resolve(ctx context.Context) error {
	j.execution.Request = pipeline.Request{Mode: j.Mode, Key: j.Key}
	if j.Into.Connection != nil {
		return j.resolveTable(ctx, *j.Into.Connection)
	}
	settings, err := j.runtime.Settings("", nil, j.Overrides)
	if err != nil {
		return err
	}
	j.use(settings, j.Into.Hadoop)
	if j.Into.Out != nil {
		j.execution.Target = files.Printer(j.Into.Out)
		return nil
	}
	target, err := files.Locate(ctx, j.execution.Request.Storage, j.Into.URI)
	if err != nil {
		return err
	}
	j.execution.Target, j.execution.ReadBack = target, target.ReadBack
	return nil
}

func (j *job) use(settings *properties.Settings, hadoop map[string]string) {
	j.execution.Request.Settings, j.execution.Request.Storage = settings, j.runtime.resolver(hadoop, settings)
}

func (j *job) resolveTable(ctx context.Context, c Connection) error {
	settings, err := j.runtime.ConnectionSettings(c, j.Overrides)
	if err != nil {
		return err
	}
	j.use(settings, c.Hadoop)
	j.adapter, err = j.runtime.AdapterOf(c)
	if err != nil {
		return err
	}
	if !j.adapter.Partitions {
		if err := adapters.RefusePartitions(settings.Adapter(), settings); err != nil {
			return err
		}
	}
	j.database, err = j.runtime.Connect(ctx, c)
	if err != nil {
		return err
	}
	if p, isPool := j.database.(pooledDatabase); isPool {
		live, release, err := p.hold(ctx)
		if err != nil {
			return err
		}
		j.releases = append(j.releases, release)
		j.reservation.gate = live.gate
		j.database = pooledDatabase{live, &j.reservation}
	}
	if early, can := j.database.(adapters.EarlyConnector); can {
		early.ConnectEarly()
	}
	table := c.Qualify(j.Into.Table)
	j.execution.Target, j.execution.Request.Stage = j.database.Table(table), c.Stage
	j.execution.ReadBack = func(ctx context.Context) (pipeline.Source, error) {
		// The load's own settings, such as a split column, are about its source.
		source, err := j.database.Read(ctx, adapters.Relation{Table: table}, nil)
		if errors.Is(err, adapters.ErrNoTable) {
			return nil, nil
		}
		return source, err
	}
	return nil
}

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
