package trino

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/trinodb/trino-go-client/trino"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
)

// serverError is a query that the server reports as failed.
type serverError struct {
	engine  string
	failure *trino.ErrTrino
}

func (e *serverError) Error() string { return e.engine + ": " + e.failure.Message + e.remedy() }

func (e *serverError) remedy() string {
	switch e.failure.ErrorName {
	case "HIVE_TOO_MANY_OPEN_PARTITIONS":
		return "; load fewer partitions at a time, or raise hive.max-partitions-per-writers on the server"
	case "ICEBERG_TOO_MANY_OPEN_PARTITIONS":
		return "; load fewer partitions at a time, or raise iceberg.max-partitions-per-writer on the server"
	}
	return ""
}

func failedWith(err error, names ...string) bool {
	failed, ok := errors.AsType[*serverError](err)
	return ok && slices.Contains(names, failed.failure.ErrorName)
}

// mayConcernFiles is false of a failure of the cluster, of a right or of a limit.
// A connector reports a store's failure as external, or else lets it through as
// internal. A location that it cannot find is an invalid property.
func mayConcernFiles(err error) bool {
	failed, ok := errors.AsType[*serverError](err)
	isExternal := ok && failed.failure.ErrorType == "EXTERNAL" && failed.remedy() == ""
	return isExternal || failedWith(err, "GENERIC_INTERNAL_ERROR", "INVALID_TABLE_PROPERTY", "NOT_SUPPORTED")
}

// whenReady repeats a call while the server is starting or has no worker. Such
// a query fails before it can commit anything.
func whenReady(ctx context.Context, patience time.Duration, call func() error) error {
	isStarting := func(err error) bool { return failedWith(err, "NO_NODES_AVAILABLE", "SERVER_STARTING_UP") }
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 100*time.Millisecond, 5*time.Second
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := call()
		if !isStarting(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(patience))
	if !isStarting(err) {
		return err
	}
	return &worker.Error{
		Code: worker.CodeUnavailable, Err: err, Retryable: true,
		Hint: worker.Hintf("the cluster is starting or has no workers; try again later, or raise '%s'", properties.EngineStartTime.Key),
	}
}
