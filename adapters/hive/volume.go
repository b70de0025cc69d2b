package hive

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/vqload/vqload/worker/pipeline"
)

// Volumes are the folders of a server that are reached through the server.
type Volumes interface {
	Put(ctx context.Context, path string, content io.ReaderAt, size int64) error
	// Remove deletes a file, or an empty folder if the path ends in a slash. A
	// missing one is not an error.
	Remove(ctx context.Context, path string) error
}

const (
	volumesRoot = "/Volumes/"
	// uploadPrefix tells a path in a volume from the name of a table.
	uploadPrefix = "upload "
)

// planUpload stages on the local disk when the staging location is a volume.
func (j *job) planUpload(ctx context.Context) (err error) {
	folder := j.staging.Folder
	switch {
	case j.server.Volumes == nil || !folder.IsLocal():
		return nil
	case !strings.HasPrefix(folder.Path, volumesRoot):
		return fmt.Errorf("%s cannot read the local folder %s; stage on S3, on ADLS or in %scatalog/schema/volume", j.Engine, j.request.Stage, volumesRoot)
	}
	j.volume = folder.Path
	j.staging.Folder, err = j.request.Storage.Locate(ctx, filepath.Join(os.TempDir(), j.request.FileTag))
	return err
}

func (j *job) upload(ctx context.Context, run *pipeline.Run, files []pipeline.StagedFile) error {
	if err := run.Temporary(uploadPrefix + j.volume + "/"); err != nil {
		return err
	}
	for _, file := range files {
		to := path.Join(j.volume, file.Name)
		if err := run.Temporary(uploadPrefix + to); err != nil {
			return err
		}
		if err := j.put(ctx, file, to); err != nil {
			return fmt.Errorf("upload %s: %w", to, err)
		}
	}
	return nil
}

func (j *job) put(ctx context.Context, file pipeline.StagedFile, to string) error {
	from := j.staging.Folder.Join(file.Name)
	content, err := from.Store.Open(ctx, from.Path)
	if err != nil {
		return err
	}
	defer content.Close()
	return j.server.Volumes.Put(ctx, to, content, file.Size)
}
