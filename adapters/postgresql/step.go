package postgresql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vqload/vqload/worker/pipeline"
)

// step is a statement, and what its result must meet for the load to commit.
type step struct {
	sql   string
	check func(*pgconn.Result) error
	// onlyIf, when set, is asked once the steps before have passed their checks.
	onlyIf func() bool
	// rewordings, by SQLSTATE, say a failure in the load's own terms.
	rewordings map[string]func(serverError) error
}

func stepf(format string, arguments ...any) step { return step{sql: fmt.Sprintf(format, arguments...)} }

// adding adds the rows that a step changes to a sum.
func (s step) adding(sum *int64) step {
	earlier := s.check
	s.check = func(result *pgconn.Result) error {
		*sum += result.CommandTag.RowsAffected()
		if earlier == nil {
			return nil
		}
		return earlier(result)
	}
	return s
}

// rewording gives one of the server's failures other words.
func (s step) rewording(code string, reword func(serverError) error) step {
	rewordings := map[string]func(serverError) error{code: reword}
	maps.Copy(rewordings, s.rewordings)
	s.rewordings = rewordings
	return s
}

// failingAs puts an error in the place of one of the server's failures.
func (s step) failingAs(code string, err error) step {
	return s.rewording(code, func(serverError) error { return err })
}

func (s step) explain(failure error) error {
	if cause, ok := errors.AsType[serverError](failure); ok && s.rewordings[cause.Code] != nil {
		return s.rewordings[cause.Code](cause)
	}
	return failure
}

// refusing is a step that fails the load, to be given a condition.
func refusing(err error) step {
	return step{sql: "SELECT", check: func(*pgconn.Result) error { return err }}
}

// counting reads the numbers in the one row of a query.
func counting(query string, counts ...*int64) step {
	return step{sql: query, check: func(result *pgconn.Result) error {
		for at, count := range counts {
			*count = row(result.Rows[0]).number(at)
		}
		return nil
	}}
}

// findingNothing has its query planned for all rows. A plan for the first alone
// is often a nested loop, which takes quadratic time when there is none.
func findingNothing(query string, failure func(found row) error) step {
	return step{sql: "WITH found AS MATERIALIZED (" + query + ") SELECT * FROM found LIMIT 1", check: func(result *pgconn.Result) error {
		if len(result.Rows) == 0 {
			return nil
		}
		return failure(result.Rows[0])
	}}
}

func textOf(steps []step) []string {
	statements := make([]string, len(steps))
	for i, s := range steps {
		statements[i] = s.sql
	}
	return statements
}

// perform runs some fixed statements and then the steps. Only a step with a
// condition takes another round trip.
func (s *session) perform(ctx context.Context, run *pipeline.Run, first []string, steps []step) error {
	end := len(steps)
	if at := slices.IndexFunc(steps[1:], func(s step) bool { return s.onlyIf != nil }); at >= 0 {
		end = at + 1
	}
	if err := s.performAtOnce(ctx, run, first, steps[:end]); err != nil {
		return err
	}
	rest := steps[end:]
	for len(rest) > 0 && rest[0].onlyIf != nil && !rest[0].onlyIf() {
		rest = rest[1:]
	}
	if len(rest) == 0 {
		return nil
	}
	return s.perform(ctx, run, nil, rest)
}

// performAtOnce prefers a failed check to the server's later error, which may follow from it.
func (s *session) performAtOnce(ctx context.Context, run *pipeline.Run, first []string, steps []step) error {
	results, failure := s.exec(ctx, slices.Concat(first, textOf(steps))...)
	skipped := len(first) + strings.Count(strings.Join(first, ""), ";")
	if len(results) < skipped {
		return failure
	}
	results = results[skipped:]
	for at, next := range steps {
		run.Issued(next.sql)
		isDone := at < len(results) && results[at].Err == nil
		switch {
		case !isDone:
			return next.explain(failure)
		case next.check != nil:
			if err := next.check(results[at]); err != nil {
				return err
			}
		}
	}
	return failure
}
