package trino

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/trinodb/trino-go-client/trino"

	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
)

// serverError is a query that the server reports as failed.
type serverError struct{ name, message string }

func (e *serverError) Error() string { return e.message }

// failure words a server's error. A connector reports a store's failure as external, or else
// lets it through as internal. A location that it cannot find is an invalid property.
func (d *database) failure(cause *trino.ErrTrino) error {
	remedy := map[string]string{
		"HIVE_TOO_MANY_OPEN_PARTITIONS":    "; load fewer partitions at a time, or raise hive.max-partitions-per-writers on the server",
		"ICEBERG_TOO_MANY_OPEN_PARTITIONS": "; load fewer partitions at a time, or raise iceberg.max-partitions-per-writer on the server",
	}[cause.ErrorName]
	err := &serverError{name: cause.ErrorName, message: d.product.name + ": " + cause.Message + remedy}
	isExternal := cause.ErrorType == "EXTERNAL" && remedy == ""
	isUnexplained := failedWith(err, "GENERIC_INTERNAL_ERROR", "INVALID_TABLE_PROPERTY", "NOT_SUPPORTED")
	return &lake.Failure{Err: err, MayConcernFiles: isExternal || isUnexplained}
}

func failedWith(err error, names ...string) bool {
	failed, ok := errors.AsType[*serverError](err)
	return ok && slices.Contains(names, failed.name)
}

// adviseStagingSchema explains a failure to make a temporary schema, which has nothing to do with the staged files.
func adviseStagingSchema(err error) error {
	if worker.HasCode(err, worker.CodeUnavailable) {
		return err
	}
	return &lake.Failure{Err: fmt.Errorf("%w; name a schema for staging tables in '%s'", err, properties.StagingSchema.Key)}
}

func adviseOverwrite(err error) error {
	failure, failed := errors.AsType[*lake.Failure](err)
	if !failed || !failure.MayConcernFiles {
		return err
	}
	return fmt.Errorf("%w (an external table is overwritten only on HDFS; on an object store, load a managed or an Iceberg table)", err)
}

// whenReady repeats a call while the server is starting or has no worker. Such
// a query fails before it can commit anything.
func whenReady(ctx context.Context, limit time.Duration, call func() error) error {
	isStarting := func(err error) bool { return failedWith(err, "NO_NODES_AVAILABLE", "SERVER_STARTING_UP") }
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 100*time.Millisecond, 5*time.Second
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := call()
		if !isStarting(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(limit))
	if !isStarting(err) {
		return err
	}
	return &worker.Error{
		Code: worker.CodeUnavailable, Err: err, Retryable: true,
		Hint: worker.Hintf("the cluster is starting or has no workers; try again later, or raise '%s'", properties.EngineStartTime.Key),
	}
}
