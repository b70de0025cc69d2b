package lake

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
)

// ErrNoStage refuses a load that has nowhere to put its files.
var ErrNoStage = errors.New("needs a staging location that it can read")

// Stage plans the Parquet files, and adds their checks to the load. Adopts must be set by then.
func (l *Load) Stage(schema column.Schema, options parquet.Options) error {
	if l.Request.Stage == "" {
		where := worker.Hint{CommandLine: "with --stage or as the data source's HDFS_URI", VQL: "as the data source's HDFS_URI"}
		return worker.Errorf(worker.CodeUsage, "%s %w", l.Product, ErrNoStage).
			WithHint("give one, such as s3a://bucket/staging/ or hdfs://namenode/tmp/, %s", where)
	}
	format, err := parquet.NewFormat(schema, options)
	if err != nil {
		return err
	}
	l.Plan.Checks = append(l.Plan.Checks, format.Checks()...)
	isShared := properties.SharedStaging.Of(l.Request.Settings)
	l.Staging = &pipeline.Staging{Format: format, Folder: l.Request.Folder, Lasting: isShared || l.Adopts}
	return nil
}

func (l *Load) writeFiles(ctx context.Context, run *pipeline.Run) (err error) {
	l.Files, err = run.Stage(ctx, *l.Staging)
	return err
}

// StagingURI is the staging folder as Hadoop writes it.
func (l *Load) StagingURI() string {
	if l.Staging.Folder.IsLocal() {
		return "file://" + l.Staging.Folder.Path
	}
	return l.Staging.Folder.URI()
}

// HasRareCodec is true when the files have a codec that not every installation can read.
func (l *Load) HasRareCodec() bool {
	codec := properties.Compression.Of(l.Request.Settings)
	return codec == properties.LZO || codec == properties.Zstd
}

// explainUnreadable adds the remedies to a failure that the staged files may have
// caused. It names them all, since the engines have no code that tells the causes apart.
func (l *Load) explainUnreadable(err error) error {
	failure, failed := errors.AsType[*Failure](err)
	if !failed || !failure.MayConcernFiles || l.Staging == nil || l.Upload != nil {
		return err
	}
	settings, folder := l.Request.Settings, l.Staging.Folder
	remedies := []string{fmt.Sprintf("%s must be able to reach %s", l.Product, l.StagingURI())}
	hasOwners := folder.IsLocal() || strings.HasPrefix(folder.Root, "hdfs:")
	if hasOwners && !l.Staging.Lasting {
		remedies = append(remedies, fmt.Sprintf("if it runs as another user, set '%s' to true, since staged files are private",
			properties.SharedStaging.KeyFor(settings.Adapter())))
	}
	if l.HasRareCodec() {
		remedies = append(remedies, fmt.Sprintf("if it lacks the codec %s, set '%s' to snappy",
			properties.Compression.Of(settings), properties.Compression.KeyFor(settings.Adapter())))
	}
	return fmt.Errorf("%w (%s)", err, strings.Join(remedies, "; "))
}
