package lake

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

func TestUnreadableNamesTheRemedies(t *testing.T) {
	load := &Load{Product: "Spark", Staging: &pipeline.Staging{Folder: storage.Location{Root: "hdfs://nn", Path: "/tmp/x"}}}
	load.Request.Settings = workertest.Settings(t, "spark", map[string]string{"HdfsInsertWorker.parquet.compression": "lzo"})
	err := load.explainUnreadable(&Failure{Err: errors.New("denied"), MayConcernFiles: true})
	require.ErrorContains(t, err, "vqload.spark.engine.sharedStaging")
	require.ErrorContains(t, err, "HdfsInsertWorker.spark.parquet.compression")
}
