package delimited

import (
	"archive/tar"
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const smallTable = "k,v\n1,a\n"

// bzipped is the small table as the bzip2 program packs it, since Go has no writer.
func bzipped(t *testing.T) string {
	t.Helper()
	data, err := hex.DecodeString("425a68393141592653592555738e000003598000100004200020080100200030c00869b28823278bb9229c284812aab9c700")
	require.NoError(t, err)
	return string(data)
}

func tarred(t *testing.T, text string, names ...string) string {
	t.Helper()
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	require.NoError(t, archive.WriteHeader(&tar.Header{Name: "export/", Typeflag: tar.TypeDir}))
	for _, name := range names {
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: "export/" + name, Size: int64(len(text))}))
		_, err := archive.Write([]byte(text))
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	return out.String()
}

func TestPackedFilesLoadWholeOrNotAtAll(t *testing.T) {
	skipIfShort(t)
	archive := tarred(t, smallTable, "._a.csv", "a.csv")
	for extension, whole := range map[string]string{
		".gz": packed(t, "gz", smallTable), ".zst": packed(t, "zst", smallTable), ".zip": packed(t, "zip", smallTable),
		".bz2": bzipped(t), ".tar": archive, ".tar.gz": packed(t, "gz", archive), ".gz.zip": packed(t, "zip", packed(t, "gz", smallTable)),
	} {
		_, got, err := readInput(t.Context(), Input{Files: saved(t, "in.csv", whole)})
		require.NoError(t, err, extension)
		require.Equal(t, rows{{"1", "a"}}, got, extension)
		step := 1
		if extension == ".tar" {
			step = 128
		}
		for size := 0; size < len(whole); size += step {
			_, _, err := readInput(t.Context(), Input{Files: saved(t, "a.csv", smallTable, "b.csv"+extension, whole[:size])})
			require.ErrorContains(t, err, "cut off", "%d bytes of %s", size, extension)
		}
	}
}

func TestATarArchiveHoldsOneFile(t *testing.T) {
	skipIfShort(t)
	text, want := numbered(200_000)
	_, got, err := readInput(t.Context(), Input{Stdin: strings.NewReader(tarred(t, text, "a.csv")), SpoolDir: t.TempDir()})
	require.NoError(t, err)
	require.Len(t, got, len(want))
	for problem, archive := range map[string]string{
		"several files": tarred(t, text, "a.csv", "b.csv"), "no file": tarred(t, ""), "more data": strings.Repeat(tarred(t, smallTable, "a.csv"), 2),
	} {
		_, _, err = readInput(t.Context(), Input{Files: saved(t, "in.tar", archive)})
		require.ErrorContains(t, err, problem)
	}
}

func TestBinaryFilesAreRefusedByName(t *testing.T) {
	for name, start := range map[string]string{
		"xz": "\xFD7zXZ\x00\x00\x04", "lz4": "\x04\x22\x4D\x18\x64", "7z": "7z\xBC\xAF\x27\x1C\x00", "xlsx": "PK\x03\x04\x14\x00[Content_Types].xml",
		"Avro": "Obj\x01\x04\x14avro.codec\x00", "ORC": "ORC\x11\x00\x00", "PDF": "%PDF-1.7\n%\xE2\xE3\n", "SQLite": "SQLite format 3\x00",
		"Git LFS": "version https://git-lfs.github.com/spec/v1\nsize 5\n",
	} {
		for _, input := range []Input{{Files: saved(t, "in.csv", start)}, {Stdin: strings.NewReader(packed(t, "gz", start))}} {
			_, _, err := readInput(t.Context(), input)
			require.ErrorContains(t, err, name)
		}
	}
	for _, text := range []string{"ORC,n\nx,1\n", "ORC\x01n\nx\x011\n", "GIF8,n\nx,1\n", "BZh9,n\nx,1\n", "id,name,DUCK\n1,x,y\n"} {
		_, got, err := readInput(t.Context(), Input{Files: saved(t, "in.csv", text)})
		require.NoError(t, err, text)
		require.Len(t, got, 1)
	}
}
