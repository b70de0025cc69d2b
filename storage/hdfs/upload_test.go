package hdfs

import (
	"io/fs"
	"testing"
	"testing/synctest"

	"github.com/colinmarc/hdfs/v2"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/storage/internal/remote"
)

// replicating is a file whose last block takes some tries to be reported.
type replicating struct{ tries int }

func (r *replicating) Close() error {
	r.tries--
	if r.tries > 0 {
		return &fs.PathError{Op: "create", Err: hdfs.ErrReplicating}
	}
	return nil
}

func TestCloseWaitsForReplication(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := &replicating{tries: 3}
		require.NoError(t, closeFile(t.Context(), file))
		require.Zero(t, file.tries)

		err := closeFile(t.Context(), &replicating{tries: 1000})
		require.ErrorIs(t, err, hdfs.ErrReplicating)
		require.Equal(t, remote.Passing, classify(err))
	})
}
