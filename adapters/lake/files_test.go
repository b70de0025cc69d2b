package lake_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/storage/local"
	"github.com/vqload/vqload/worker/pipeline"
)

func TestStagedFilesMustOutlastTheirStatement(t *testing.T) {
	folder, table := storage.Location{Store: local.Store{}, Path: t.TempDir()}, adapters.TableName{Name: "t"}
	files := []pipeline.StagedFile{{Name: "a", Rows: 2, Size: 1}, {Name: "b", Rows: 3, Size: 1}}
	require.NoError(t, os.WriteFile(filepath.Join(folder.Path, "a"), []byte("x"), 0o600))
	load := &lake.Load{Target: table, Staging: &pipeline.Staging{Folder: folder}, Files: files[:1]}
	require.NoError(t, load.CheckStaged(t.Context()))
	load.Files = files
	err := load.CheckStaged(t.Context())
	require.ErrorIs(t, err, pipeline.ErrNotVerified)
	require.ErrorContains(t, err, "2 rows are known to have reached t, but 5 were sent")
}
