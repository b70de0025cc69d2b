package textfile_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/format/textfile"
)

func TestAPackedPipeInUTF16IsReadTwice(t *testing.T) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := io.WriteString(packer, "\xFF\xFE"+strings.Repeat("a\x00\xE9\x00", 1000))
	require.NoError(t, errors.Join(err, packer.Close()))
	files := textfile.FilesOf(t.Context(), format.Input{Stdin: &packed, SpoolDir: t.TempDir()})
	defer files.Close()
	utf8, err := properties.ParseCharset("UTF-8")
	require.NoError(t, err)
	for range 2 {
		text, err := files[0].Open(t.Context(), textfile.Options{Charset: utf8, Concurrency: 2}, 512)
		require.NoError(t, err)
		require.Equal(t, "UTF-16LE", text.Charset.Name)
		all, err := io.ReadAll(text.Rest())
		require.NoError(t, err)
		require.Equal(t, strings.Repeat("aé", 1000), string(all))
		text.Close()
	}
}
