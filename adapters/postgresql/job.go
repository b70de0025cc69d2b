package postgresql

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
)

// job carries a plan out.
type job struct {
	*plan
	script
	carrier
	// begin starts the transaction that publishes.
	begin string
	// columnList is what COPY fills.
	columnList string

	files []pipeline.StagedFile
	// claimed counts the files that a session has taken, and copied the rows that COPY has.
	claimed, copied atomic.Int64
}

func (j *job) copyStatement(frozen bool) string {
	options := j.options
	if frozen {
		options += ", FREEZE"
	}
	return fmt.Sprintf("COPY %s (%s) FROM STDIN (%s)", j.into.SQL(j.db), j.columnList, options)
}

// opening is all that comes before the rows, when one connection does the load.
func (j *job) opening() []step {
	if j.create == "" {
		return j.before
	}
	return []step{{sql: j.create}}
}

func (j *job) statements() []string {
	fill := j.delegated.sql
	if fill == "" {
		fill = j.copyStatement(false)
	}
	return slices.Concat([]string{"BEGIN"}, textOf(j.opening()), []string{fill}, textOf(j.after), []string{"COMMIT"})
}

func (j *job) run(ctx context.Context, run *pipeline.Run) (err error) {
	streams := 1
	if j.shared {
		streams = run.Concurrency()
	}
	if j.staged != nil {
		j.files, err = run.Stage(ctx, pipeline.Staging{Format: j.format, Folder: j.folder})
		if err != nil {
			return err
		}
		streams = min(streams, len(j.files))
	}
	leader, err := j.db.connect(ctx)
	if err != nil {
		return err
	}
	defer leader.release()
	var closing []string
	if streams < 2 {
		err = j.fillAlone(ctx, run, leader)
	} else {
		// The leader is never outside a transaction, so that a pooler cannot
		// hide a crash that took the rows with it.
		closing, err = []string{"COMMIT", j.begin}, j.fillTogether(ctx, run, leader, streams)
	}
	if err != nil {
		return err
	}
	j.sent = run.Written() + j.loaded
	isDirect := j.into == j.table.name
	if isDirect {
		j.taken = j.copied.Load() + j.loaded
	}
	var receipt string
	askReceipt := step{sql: receiptQuery, check: func(result *pgconn.Result) error {
		receipt = row(result.Rows[0]).text(0)
		return nil
	}}
	err = leader.perform(ctx, run, closing, append(slices.Clip(j.after), askReceipt))
	if j.lasting && hasCode(err, duplicateTable, uniqueViolation) {
		return adapters.TableAppeared(j.table.name, j.request.Mode)
	}
	if err != nil {
		return err
	}
	if j.countsRemoved() {
		run.Removed(j.removed)
	}
	arrived := j.copied.Load() + j.loaded
	if isDirect {
		arrived = j.taken
	}
	return run.Publish(ctx, arrived, receipt, func(ctx context.Context) error {
		run.Issued("COMMIT")
		return leader.commit(ctx)
	})
}

var errRolledBack = errors.New("the server rolled the transaction back")

func (s *session) commit(ctx context.Context) error {
	results, err := s.exec(ctx, "COMMIT")
	if err == nil && results[0].CommandTag.String() != "COMMIT" {
		return errRolledBack
	}
	return err
}

// fillAlone leaves the transaction open, so a failure leaves nothing to clear up.
func (j *job) fillAlone(ctx context.Context, run *pipeline.Run, s *session) error {
	run.Issued("BEGIN")
	if err := s.perform(ctx, run, []string{j.begin}, j.opening()); err != nil {
		return err
	}
	if j.delegated.sql == "" {
		return j.copyRows(ctx, run, []*session{s}, j.copyStatement(j.create != ""))
	}
	return s.perform(ctx, run, nil, []step{j.delegated})
}

// beginFilling does not wait for the disk. The commit that publishes comes
// later in the log, and flushes these too.
const beginFilling = beginWriting + "; SET LOCAL synchronous_commit = off"

// fillTogether fills a table that nobody knows yet, and commits all but the leader's rows.
func (j *job) fillTogether(ctx context.Context, run *pipeline.Run, leader *session, streams int) error {
	if err := run.Temporary(j.into.String()); err != nil {
		return err
	}
	// A CREATE that was given up on could still succeed after the clean-up.
	creating, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	run.Issued(j.create)
	if _, err := leader.exec(creating, beginFilling, j.create, "COMMIT", beginFilling); err != nil {
		return err
	}
	sessions := make([]*session, streams)
	sessions[0] = leader
	err := j.copyRows(ctx, run, sessions, j.copyStatement(false))
	for _, s := range sessions[1:] {
		if s == nil {
			continue
		}
		if err == nil {
			err = s.commit(ctx)
		}
		s.release()
	}
	return err
}

// copyRows runs a COPY on each session. Those after the first are opened once
// the rows flow, so that they never take the connection that the source needs,
// and stay nil when there is none to spare.
func (j *job) copyRows(ctx context.Context, run *pipeline.Run, sessions []*session, statement string) error {
	run.Issued(statement)
	wanted, finish := context.WithCancel(ctx)
	defer finish()
	stream := func(ctx context.Context, at int, feed func(consume func(io.Reader) error) error) error {
		if at == 0 {
			defer finish()
		} else if sessions[at] = j.db.spare(wanted, beginFilling); sessions[at] == nil {
			return nil
		}
		return feed(func(rows io.Reader) error {
			tag, err := sessions[at].CopyFrom(ctx, rows, statement)
			j.copied.Add(tag.RowsAffected())
			return explain(ctx, err)
		})
	}
	if j.staged == nil {
		return run.Pipe(ctx, j.format, len(sessions), func(ctx context.Context, at int, fill pipeline.Fill) error {
			if err := stream(ctx, at, fill.Into); err != nil || sessions[at] != nil {
				return err
			}
			// Every stream must be filled. When the first has ended, no row is left for this one.
			<-wanted.Done()
			return fill(io.Discard)
		})
	}
	group, ctx := errgroup.WithContext(ctx)
	for at := range sessions {
		group.Go(func() error {
			feed := func(consume func(io.Reader) error) error { return j.readStaged(ctx, consume) }
			return worker.Safely(func() error { return stream(ctx, at, feed) })
		})
	}
	return group.Wait()
}

// readStaged passes on files until none is left unclaimed.
func (j *job) readStaged(ctx context.Context, consume func(io.Reader) error) (err error) {
	for at := j.claimed.Add(1) - 1; err == nil && at < int64(len(j.files)); at = j.claimed.Add(1) - 1 {
		err = j.readFile(ctx, j.files[at], consume)
	}
	return err
}

func (j *job) readFile(ctx context.Context, file pipeline.StagedFile, consume func(io.Reader) error) error {
	location := j.folder.Join(file.Name)
	in, err := location.Store.Open(ctx, location.Path)
	if err != nil {
		return fmt.Errorf("read the staged file %s: %w", location.URI(), err)
	}
	defer in.Close()
	return consume(j.staged.Decode(in))
}
