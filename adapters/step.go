package adapters

import (
	"context"
	"fmt"
	"slices"

	"github.com/vqload/vqload/worker/pipeline"
)

// Step is one action of a load. An adapter plans a load as lists of steps. A
// dry run prints their SQL, and the load runs the same lists.
type Step struct {
	// SQL is the statement, and holds no secret. A step that has none, such as
	// one that stages files, is not printed and must have Do.
	SQL string
	// Internal marks a statement that only sets a session up or keeps track of the
	// load. It is neither printed nor noted in the load's record.
	Internal bool
	// OnlyIf, when set, is asked after the earlier steps have ended. A dry run prints the step anyway.
	OnlyIf func() bool
	// Do, when set, carries the step out in place of the connection's plain Exec.
	// It is for a statement that takes rows, or work that is not a statement.
	Do func(ctx context.Context, run *pipeline.Run, sql string) error
	// Check, when set, gets the result of a step without Do. An error fails the load.
	Check func(Result) error
	// Explain, when set, gets the step's failure and returns the error to report, or nil to go on.
	Explain func(failure error) error
}

// Result is a database's answer to a statement.
type Result struct {
	// Changed is the number of rows that the statement inserted, updated or deleted.
	Changed int64
	// Rows are a query's rows as text, with nil for NULL. Only some connections give them.
	Rows [][][]byte
}

// Exec sends one statement over a load's connection.
type Exec func(ctx context.Context, sql string) (Result, error)

// Stepf returns the step for a formatted statement.
func Stepf(format string, arguments ...any) Step {
	return Step{SQL: fmt.Sprintf(format, arguments...)}
}

// Steps returns a step for each statement.
func Steps(statements ...string) []Step {
	steps := make([]Step, len(statements))
	for i, statement := range statements {
		steps[i].SQL = statement
	}
	return steps
}

// InternalSteps returns an Internal step for each statement.
func InternalSteps(statements ...string) []Step {
	steps := Steps(statements...)
	for i := range steps {
		steps[i].Internal = true
	}
	return steps
}

// Action returns a step that is not a statement.
func Action(do func(ctx context.Context, run *pipeline.Run) error) Step {
	return Step{Do: func(ctx context.Context, run *pipeline.Run, _ string) error { return do(ctx, run) }}
}

// Counting returns the step with a Check that adds the rows that it changed to a sum.
func (s Step) Counting(sum *int64) Step {
	earlier := s
	s.Check = func(result Result) error {
		*sum += result.Changed
		return earlier.Finish(result, nil)
	}
	return s
}

// IsPrinted reports whether a dry run prints the step, and a load notes it with run.Issued.
func (s Step) IsPrinted() bool { return s.SQL != "" && !s.Internal }

// Statements returns the SQL of some lists of steps, for pipeline.TargetPlan.Statements.
func Statements(lists ...[]Step) []string {
	var statements []string
	for _, step := range slices.Concat(lists...) {
		if step.IsPrinted() {
			statements = append(statements, step.SQL)
		}
	}
	return statements
}

// RunSteps runs steps one by one, until one fails. It notes each statement with run.Issued.
func RunSteps(ctx context.Context, run *pipeline.Run, exec Exec, steps ...Step) error {
	for _, step := range steps {
		if step.OnlyIf != nil && !step.OnlyIf() {
			continue
		}
		if step.IsPrinted() {
			run.Issued(step.SQL)
		}
		var result Result
		var failure error
		if step.Do != nil {
			failure = step.Do(ctx, run, step.SQL)
		} else {
			result, failure = exec(ctx, step.SQL)
		}
		if err := step.Finish(result, failure); err != nil {
			return err
		}
	}
	return nil
}

// Finish applies Explain to a failure, or else Check to the result. It is for an
// adapter that sends many steps in one round trip, and so cannot use RunSteps.
func (s Step) Finish(result Result, failure error) error {
	switch {
	case failure != nil && s.Explain != nil:
		return s.Explain(failure)
	case failure == nil && s.Check != nil:
		return s.Check(result)
	}
	return failure
}
