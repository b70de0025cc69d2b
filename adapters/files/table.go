package files

import (
	"errors"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
)

// refuseTable words storage's refusal of a folder that something else manages.
// Other errors pass.
func refuseTable(err error) error {
	if _, isTable := errors.AsType[*storage.TableError](err); isTable {
		hint := worker.Hintf("load into the table through an engine such as Trino or Spark, or give the rows a folder of their own")
		return &worker.Error{Code: worker.CodeRefused, Err: err, Hint: hint}
	}
	if errors.Is(err, storage.ErrUnfinished) {
		return &worker.Error{Code: worker.CodeTargetChanged, Err: err, Retryable: true}
	}
	return err
}
