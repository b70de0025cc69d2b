package sqlbase

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
)

// Loader is one job in a family's own terms.
type Loader interface {
	// InPlace reports whether rows may go straight into the table that exists.
	// It is not asked for an upsert, or when columns are added.
	InPlace() bool
	// CreateTable makes the table that will be renamed, and CreateStage one
	// with the columns of Binding.Batches.
	CreateTable(name adapters.TableName) string
	CreateStage(name adapters.TableName) string
	// Definition spells a column of Binding.Schema.
	Definition(at int) string
	// Setup prepares each session of the load.
	Setup() []string
	// Shape looks the table up again, as the plan did.
	Shape(ctx context.Context, catalog Catalog) (Shape, error)
	// CountRows is a query for the number of the table's rows.
	CountRows() string
	// Delete keeps other writers out. Its last statement removes the rows that a replace drops.
	Delete() []string
	// Move inserts the rows of a stage, or merges them for an upsert.
	Move(stage, into adapters.TableName) []string
	// CountDue is a query for the fewest rows that the last statement of an
	// upsert's Move must change. It is empty when that statement can drop no row.
	CountDue(stage adapters.TableName) string
	// FillStatement shows what Fill does.
	FillStatement(into adapters.TableName) string
	// Fill sends the rows and returns how many the database took. It uses the
	// session, and as many more as Job.Connections allows.
	Fill(ctx context.Context, run *pipeline.Run, into adapters.TableName, session *Session) (int64, error)
}

// script is a load's statements, in the order of the fields.
type script struct {
	Job
	db     *Database
	family Family
	loader Loader

	temporaries []adapters.TableName
	create      []string
	// filled takes the rows: here if it is a temporary, else after move.
	filled adapters.TableName
	// alter adds the columns that cannot be added in a transaction.
	alter []string
	// widen, deletion and move run in one transaction.
	widen, deletion, move []string
	rename                []string

	// isPublishing says that the commit was reached, so a failure may have loaded the rows.
	isPublishing bool
}

// Load plans a job. The caller adds its checks and notices.
func (d *Database) Load(ctx context.Context, job Job, loader Loader) (*pipeline.TargetPlan, error) {
	if job.Intercepts && job.Mode == pipeline.Upsert {
		return nil, adapters.Refuse(worker.Hintf("load the table that the trigger writes to, or append"),
			"table %s has an INSTEAD OF trigger, so the rows that an upsert updates cannot be counted", job.Table)
	}
	s := &script{db: d, family: d.family, Job: job, loader: loader}
	cascades, err := s.checkReferrers(ctx, d)
	if err != nil {
		return nil, err
	}
	s.Reacts = s.Reacts || s.Intercepts || cascades
	if job.Existing {
		s.planChange()
	} else {
		s.planNew()
	}
	load, fill := job.Load(), []string{loader.FillStatement(s.filled)}
	load.Delegated = job.Delegated
	load.Statements, load.Run = slices.Concat(s.create, fill, s.alter, s.widen, s.deletion, s.move, s.rename), s.run
	if s.filled == job.Table {
		load.Statements = slices.Concat(s.alter, s.deletion, fill)
	}
	return load, nil
}

// checkReferrers keeps a load from changing other tables. It reports whether a
// delete cascades within the table itself.
func (s *script) checkReferrers(ctx context.Context, catalog Catalog) (cascadesWithin bool, refusal error) {
	if !s.Found || s.Mode != pipeline.Replace && s.Mode != pipeline.Recreate {
		return false, nil
	}
	var other string
	var cascades, isSame bool
	err := catalog.EachRow(ctx, s.family.ListReferrers(s.Table), []any{&other, &cascades, &isSame}, func() {
		switch {
		case isSame:
			cascadesWithin = cascadesWithin || cascades
		case s.Mode == pipeline.Recreate:
			refusal = adapters.Refuse(worker.Hintf("drop that key first"),
				"table %s cannot get other columns while a foreign key of %s points at it", s.Table, other)
		case cascades:
			refusal = adapters.Refuse(worker.Hintf("use %s", adapters.UpsertOption),
				"replacing the rows of %s would delete or change rows of %s through its foreign key", s.Table, other)
		}
	})
	return cascadesWithin, cmp.Or(err, refusal)
}

func (s *script) names() workTables { return workTables{s.Table, s.Request.Tag} }

func (s *script) planStage(into adapters.TableName) {
	s.filled = s.names().stage()
	s.temporaries = append(s.temporaries, s.filled)
	s.create = append(s.create, s.loader.CreateStage(s.filled))
	s.move = s.loader.Move(s.filled, into)
}

func (s *script) planNew() {
	names := s.names()
	s.filled, s.temporaries = names.fresh(), []adapters.TableName{names.fresh(), names.withdrawn()}
	s.create = []string{s.loader.CreateTable(names.fresh())}
	if s.Mode == pipeline.Upsert {
		s.planStage(names.fresh())
	}
	s.rename = []string{s.family.Rename(names.fresh(), s.Table)}
	if s.Found {
		s.temporaries = append(s.temporaries, names.old())
		s.rename = s.family.Swap(names.fresh(), s.Table, names.old())
	}
}

func (s *script) planChange() {
	s.filled = s.Table
	if !s.Unmarked {
		s.temporaries = []adapters.TableName{s.names().marker()}
	}
	if s.Mode == pipeline.Replace {
		s.deletion = s.loader.Delete()
	}
	// A change of definition locks the table, so it waits until every row has passed.
	for _, column := range s.Added {
		s.alter = append(s.alter, "ALTER TABLE "+s.Table.SQL(s.family)+" ADD "+s.loader.Definition(slices.Index(s.Schema, column)))
	}
	if _, commits := s.family.(CommitsDefinitions); !commits {
		s.alter, s.widen = nil, s.alter
	}
	// A delegated query may read the very rows that a replace deletes.
	needsStage := s.Mode == pipeline.Upsert || len(s.Added) > 0 || s.Delegated || s.Intercepts || !s.loader.InPlace()
	if needsStage && !s.Unstaged {
		s.planStage(s.Table)
	}
}

// run blames a failure on a change of the table's definition, if there was one.
func (s *script) run(ctx context.Context, run *pipeline.Run) error {
	err := s.load(ctx, run)
	if err == nil || !s.Existing || s.isPublishing || ctx.Err() != nil {
		return err
	}
	if changed := s.checkShape(ctx, s.db); worker.HasCode(changed, worker.CodeTargetChanged) {
		return changed
	}
	return err
}

func (s *script) fill(ctx context.Context, run *pipeline.Run, session *Session) (int64, error) {
	run.Issued(s.loader.FillStatement(s.filled))
	return s.loader.Fill(ctx, run, s.filled, session)
}

func (s *script) load(ctx context.Context, run *pipeline.Run) (err error) {
	for _, table := range s.temporaries {
		if err := run.Temporary(table.String()); err != nil {
			return err
		}
	}
	session, err := s.family.Connect(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	session.run = run
	if err := session.Exec(ctx, slices.Concat(s.loader.Setup(), s.create)...); err != nil {
		return fmt.Errorf("make a work table beside %s: %w", s.Table, err)
	}
	var loaded int64
	if s.filled != s.Table {
		loaded, err = s.fill(ctx, run, session)
		if err != nil {
			return err
		}
	}
	if s.Existing {
		return s.change(ctx, run, session, loaded)
	}
	return s.putInPlace(ctx, run, session, loaded)
}

// putInPlace gives the new table its name.
func (s *script) putInPlace(ctx context.Context, run *pipeline.Run, session *Session, loaded int64) error {
	if err := session.Exec(ctx, s.move...); err != nil {
		return s.failure(err)
	}
	if s.Found {
		if err := s.checkShape(ctx, session); err != nil {
			return err
		}
		// To replace a table takes no right to read it.
		if old, err := session.count(ctx, s.loader.CountRows()); err == nil {
			run.Removed(old)
		}
	}
	return run.Publish(ctx, loaded, s.names().receipt(byRename), func(ctx context.Context) error {
		if err := session.Exec(ctx, s.rename...); err != nil {
			return s.renameFailure(ctx, err)
		}
		// To look for them would take another connection.
		run.Gone(s.names().fresh().String(), s.names().withdrawn().String())
		return nil
	})
}

func (s *script) renameFailure(ctx context.Context, failure error) error {
	if s.Found {
		return s.failure(failure)
	}
	for _, table := range []adapters.TableName{s.names().fresh(), s.Table} {
		if exists, err := s.db.Exists(ctx, table); err != nil || !exists {
			return s.failure(failure)
		}
	}
	return adapters.TableAppeared(s.Table, s.Request.Mode)
}

func (s *script) failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("table %s: %w", s.Table, err)
}

// mark runs statements on the marker, unless the load has none or lacks a right on it.
// The right to insert is enough to load. Only a lost commit then stays unknown.
func (s *script) mark(ctx context.Context, session *Session, statements ...string) error {
	if s.Unmarked {
		return nil
	}
	err := session.Exec(ctx, statements...)
	if s.family.IsDenied(err) {
		s.Unmarked = true
		return nil
	}
	return s.failure(err)
}

func (s *script) change(ctx context.Context, run *pipeline.Run, session *Session, loaded int64) (err error) {
	marker := s.names().marker()
	if err := s.mark(ctx, session, s.family.CreateMarker(marker), "INSERT INTO "+marker.SQL(s.family)+" (done) VALUES (0)"); err != nil {
		return err
	}
	for i, statement := range s.alter {
		if err := session.Exec(ctx, statement); err != nil {
			return s.failure(err)
		}
		// Only now is it known to be this load's column, and not one that somebody added meanwhile.
		if err := run.Temporary(fmt.Sprintf(addedColumn, s.Added[i].Name, s.Request.Tag, s.Table)); err != nil {
			return err
		}
	}
	if err := session.begin(ctx); err != nil {
		return s.failure(err)
	}
	if err := s.mark(ctx, session, "UPDATE "+marker.SQL(s.family)+" SET done = 1"); err != nil {
		return err
	}
	if err := session.Exec(ctx, s.widen...); err != nil {
		return s.failure(err)
	}
	if s.Mode == pipeline.Replace {
		removed, err := s.deleteOld(ctx, session)
		if err != nil {
			return s.failure(err)
		}
		run.Removed(removed)
	}
	if s.filled == s.Table {
		loaded, err = s.fill(ctx, run, session)
	} else {
		err = s.failure(s.moveIn(ctx, session, loaded))
	}
	if err != nil {
		return err
	}
	if err := s.checkShape(ctx, session); err != nil {
		return err
	}
	evidence := byMarker
	if s.Unmarked {
		evidence = byNothing
	}
	s.isPublishing = true
	return run.Publish(ctx, loaded, s.names().receipt(evidence), session.commit)
}
