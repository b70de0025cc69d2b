package load_test

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// copyFiles replaces the target, and calls afterLastRow when two rows have been read.
func (w world) copyFiles(source, target string, afterLastRow func() error) error {
	spec := load.Spec{Operation: "LOAD", From: source, Into: load.Destination{URI: target}, Mode: pipeline.Replace}
	spec.Open = func(ctx context.Context, scope load.Scope) (pipeline.Source, error) {
		opened, err := scope.OpenFiles(ctx, load.Files{URI: source}, nil)
		if err != nil || afterLastRow == nil {
			return opened, err
		}
		return adaptertest.Interrupt(opened, 2, sync.OnceValue(afterLastRow)), nil
	}
	_, err := w.Runtime.Run(w.Context(), spec)
	return err
}

func TestASourceThatChangesFailsTheLoad(t *testing.T) {
	for name, change := range map[string]func(path string, old []byte) error{
		"grows":   func(path string, old []byte) error { return os.WriteFile(path, append(old, "00\n"...), 0o600) },
		"shrinks": func(path string, old []byte) error { return os.Truncate(path, int64(len(old)-1)) },
		"goes":    func(path string, _ []byte) error { return os.Remove(path) },
		"is replaced": func(path string, old []byte) error {
			require.NoError(t, os.WriteFile(path+".new", old, 0o600))
			return os.Rename(path+".new", path)
		},
	} {
		for _, extension := range []string{".csv", ".parquet"} {
			t.Run(name+extension, func(t *testing.T) {
				w, folder := newWorld(t), t.TempDir()
				source := filepath.Join(folder, "in"+extension)
				require.NoError(t, os.WriteFile(folder+"/rows.csv", []byte("id,n\n1,10\n2,20"), 0o600))
				require.NoError(t, w.copyFiles(folder+"/rows.csv", source, nil))
				old, err := os.ReadFile(source)
				require.NoError(t, err)

				err = w.copyFiles(source, w.file, func() error { return change(source, old) })
				require.True(t, worker.HasCode(err, worker.CodeSourceChanged), "%v", err)
				require.NoFileExists(t, w.file)
			})
		}
	}
}

func TestASourceWhoseWriterPausesFailsTheLoad(t *testing.T) {
	w := newWorld(t)
	writer, err := os.Create(filepath.Join(t.TempDir(), "in.csv"))
	require.NoError(t, err)
	for _, piece := range []string{"id,n\n1,10\n", "2,20"} {
		_, err = writer.WriteString(piece)
		require.NoError(t, err)
		err = w.copyFiles(writer.Name(), w.file, nil)
		require.True(t, worker.HasCode(err, worker.CodeSourceChanged), "%v", err)
		require.NoFileExists(t, w.file)
	}
	_, err = writer.WriteString("00")
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	require.NoError(t, w.copyFiles(writer.Name(), w.file, nil))
	w.holds("id,n\n1,10\n2,2000\n")
}
