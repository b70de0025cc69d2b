package lake

import (
	"errors"
	"fmt"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
)

// ErrNoStage refuses a load that has nowhere to put its files.
var ErrNoStage = errors.New("needs a staging location that it can read")

// HintToStage says where a staging location is given.
var HintToStage = worker.Hint{CommandLine: "with --stage or as the data source's HDFS_URI", VQL: "as the data source's HDFS_URI"}

// Staging plans the Parquet files of a load, and adds their checks to it.
func Staging(engine string, request pipeline.Request, load *pipeline.TargetPlan, schema column.Schema, options parquet.Options) (pipeline.Staging, error) {
	if request.Stage == "" {
		return pipeline.Staging{}, &worker.Error{
			Code: worker.CodeUsage, Err: fmt.Errorf("%s %w", engine, ErrNoStage),
			Hint: worker.Hintf("give one, such as s3a://bucket/staging/ or hdfs://namenode/tmp/, %s", HintToStage),
		}
	}
	format, err := parquet.NewFormat(schema, options)
	if err != nil {
		return pipeline.Staging{}, err
	}
	load.Checks = append(load.Checks, format.Checks()...)
	return pipeline.Staging{Format: format, Folder: request.Folder, Lasting: properties.SharedStaging.Of(request.Settings)}, nil
}

// URI spells a folder as Hadoop reads it.
func URI(folder storage.Location) string {
	if folder.IsLocal() {
		return "file://" + folder.Path
	}
	return folder.URI()
}

// Unreadable adds the remedies to an engine's failure to read staged files.
// The engines have no code that tells the causes apart.
func Unreadable(err error, engine string, staging pipeline.Staging, settings *properties.Settings) error {
	if err == nil {
		return nil
	}
	remedies := []string{fmt.Sprintf("%s must be able to reach %s", engine, URI(staging.Folder))}
	if hasOwners := staging.Folder.IsLocal() || strings.HasPrefix(staging.Folder.Root, "hdfs:"); hasOwners && !staging.Lasting {
		remedies = append(remedies, fmt.Sprintf("if it runs as another user, set '%s' to true, since staged files are private",
			properties.SharedStaging.KeyFor(settings.Adapter())))
	}
	if codec := properties.Compression.Of(settings); IsRare(codec) {
		remedies = append(remedies, fmt.Sprintf("if it lacks the codec %s, set '%s' to snappy", codec, properties.Compression.KeyFor(settings.Adapter())))
	}
	return fmt.Errorf("%w (%s)", err, strings.Join(remedies, "; "))
}

// IsRare is true of the codecs that not every installation can read.
func IsRare(codec properties.Codec) bool { return codec == properties.LZO || codec == properties.Zstd }

// Announce tells a run of what the load is about to make.
func Announce(run *pipeline.Run, names ...fmt.Stringer) error {
	for _, name := range names {
		if err := run.Temporary(name.String()); err != nil {
			return err
		}
	}
	return nil
}
