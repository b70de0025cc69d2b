package postgresql

import (
	"context"
	"errors"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/pipeline"
)

// rewording gives other words to one of the server's failures, by its SQLSTATE.
func rewording(step adapters.Step, code string, reword func(serverError) error) adapters.Step {
	step.Explain = func(failure error) error {
		if cause, ok := errors.AsType[serverError](failure); ok && cause.Code == code {
			return reword(cause)
		}
		return failure
	}
	return step
}

// refusing is a step that fails the load. The caller gives it an OnlyIf.
func refusing(err error) adapters.Step {
	return adapters.Step{SQL: "SELECT", Check: func(adapters.Result) error { return err }}
}

// reading passes the one row of a query to a function.
func reading(query string, read func(row) error) adapters.Step {
	return adapters.Step{SQL: query, Check: func(result adapters.Result) error { return read(result.Rows[0]) }}
}

// counting adds the numbers in the one row of a query to sums.
func counting(query string, sums ...*int64) adapters.Step {
	return reading(query, func(found row) error {
		for at, sum := range sums {
			*sum += found.number(at)
		}
		return nil
	})
}

// findingNothing fails if a query has a row. It has the query planned for all rows. A plan
// for the first alone is often a nested loop, which takes quadratic time when there is none.
func findingNothing(query string, failure func(found row) error) adapters.Step {
	step := adapters.Stepf("WITH found AS MATERIALIZED (%s) SELECT * FROM found LIMIT 1", query)
	step.Check = func(result adapters.Result) error {
		if len(result.Rows) == 0 {
			return nil
		}
		return failure(result.Rows[0])
	}
	return step
}

// internalSteps takes fixed statements, separated by semicolons.
func internalSteps(statements string) []adapters.Step {
	return adapters.InternalSteps(strings.Split(statements, "; ")...)
}

// perform is adapters.RunSteps with as few round trips as can be. Only a step with OnlyIf or Do takes another.
func (s *session) perform(ctx context.Context, run *pipeline.Run, steps ...adapters.Step) error {
	for len(steps) > 0 {
		var err error
		end := 1
		switch first := steps[0]; {
		case first.Do != nil:
			err = adapters.RunSteps(ctx, run, nil, first)
		case first.OnlyIf == nil || first.OnlyIf():
			for end < len(steps) && steps[end].OnlyIf == nil && steps[end].Do == nil {
				end++
			}
			err = s.performAtOnce(ctx, run, steps[:end])
		}
		if err != nil {
			return err
		}
		steps = steps[end:]
	}
	return nil
}

// performAtOnce prefers a failed check to the server's later error, which may follow from it.
func (s *session) performAtOnce(ctx context.Context, run *pipeline.Run, steps []adapters.Step) error {
	statements := make([]string, len(steps))
	for at, step := range steps {
		statements[at] = step.SQL
	}
	results, failure := s.exec(ctx, statements...)
	for at, step := range steps {
		if step.IsPrinted() {
			run.Issued(step.SQL)
		}
		if at >= len(results) || results[at].Err != nil {
			return step.Finish(adapters.Result{}, failure)
		}
		result := adapters.Result{Changed: results[at].CommandTag.RowsAffected(), Rows: results[at].Rows}
		if err := step.Finish(result, nil); err != nil {
			return err
		}
	}
	return failure
}
