package exec

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/jobs"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
)

// newTask says whose statement it is, and which.
func (x *execution) newTask(statement syntax.Statement) (jobs.Task, error) {
	overrides := maps.Clone(x.overrides)
	delete(overrides, properties.ExecutionID.Key)
	load, errLoad := digestOf(x.loadParts(statement)...)
	settings, errSettings := digestOf(overrides, x.caching, x.moves)
	task := jobs.Task{UserID: userID(x.user), User: x.user.Name(), Shown: abridged(syntax.Mask(x.text)), Digest: load, Settings: settings}
	return task, errors.Join(errLoad, errSettings)
}

// loadParts returns what says which rows a statement loads, and where to. Its
// spelling and its options do not.
func (x *execution) loadParts(statement syntax.Statement) []any {
	operation, target := x.targetOf(statement)
	parts := []any{operation, target}
	if q, _ := syntax.QueryOf(statement); q != nil {
		parts = append(parts, x.database, q.String())
	}
	switch s := statement.(type) {
	case *syntax.Insert:
		parts = append(parts, s.Columns, s.Upsert)
		if s.Values == nil {
			return parts
		}
		isComputed := func(value syntax.Expr) bool {
			_, isLiteral := value.(*syntax.Literal)
			return !isLiteral
		}
		if slices.ContainsFunc(slices.Concat(s.Values.Rows...), isComputed) {
			// A subquery's names are relative to the database.
			parts = append(parts, x.database)
		}
		return append(parts, fmt.Sprintf("%q", s.Values.Rows))
	case *syntax.CreateRemoteTable:
		bare := *s
		bare.Query, bare.Context, bare.Options = nil, syntax.Context{}, nil
		return append(parts, bare)
	case *syntax.CreateSummary:
		bare := *s
		bare.Name, bare.Query, bare.Context, bare.Options = syntax.Ref{}, nil, syntax.Context{}, nil
		return append(parts, bare)
	}
	return parts
}

func digestOf(parts ...any) ([]byte, error) {
	digest := sha256.New()
	err := json.NewEncoder(digest).Encode(parts)
	return digest.Sum(nil), err
}

// checkNotQueued keeps a statement that is waited for from taking the execution
// ID of a queued load, which the history does not know yet.
func (x *execution) checkNotQueued(ctx context.Context, statement syntax.Statement, id string) error {
	store, err := x.Jobs()
	if err != nil {
		return err
	}
	job, _, err := store.Get(ctx, id)
	if err != nil || job.Status != jobs.Queued {
		return err
	}
	task, err := x.newTask(statement)
	if err != nil {
		return err
	}
	if err := job.CheckSame(task); err != nil {
		return worker.InVQL(err)
	}
	return &worker.Error{
		Code: worker.CodeRefused, Retryable: true, Err: fmt.Errorf("load %s is queued, and will load these rows", id),
		Hint: worker.Hintf("do not send them under another ID; DESC LOAD '%s' shows how it goes", id),
	}
}
