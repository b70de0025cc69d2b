package delimited

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker/format/textfile"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// numbered returns a file of so many rows of about 100 bytes.
func numbered(count int) (text string, want rows) {
	var file strings.Builder
	file.WriteString("k,v\n")
	for i := range count {
		want = append(want, []string{strconv.Itoa(i), fmt.Sprintf("%d,\n%80s", i, "x")})
		fmt.Fprintf(&file, "%d,\"%s\"\n", i, want[i][1])
	}
	return file.String(), want
}

func packed(t *testing.T, kind string, members ...string) string {
	t.Helper()
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for i, text := range members {
		var w io.Writer
		var err error
		switch kind {
		case "gz":
			w = gzip.NewWriter(&out)
		case "zst":
			w, err = zstd.NewWriter(&out)
		case "zip":
			w, err = archive.Create(strconv.Itoa(i) + ".csv")
		}
		require.NoError(t, err)
		_, err = io.WriteString(w, text)
		require.NoError(t, err)
		if closer, ok := w.(io.Closer); ok {
			require.NoError(t, closer.Close())
		}
	}
	if kind == "zip" {
		require.NoError(t, archive.Close())
	}
	return out.String()
}

func TestCompressedFiles(t *testing.T) {
	skipIfShort(t)
	text, want := numbered(20_000)
	for _, kind := range []string{"gz", "zst", "zip"} {
		whole := packed(t, kind, text)
		for _, partBytes := range []int64{4 << 10, 4 << 20} {
			got, err := scanned(t.Context(), opened(t, Input{Files: saved(t, "in.csv."+kind, whole)}), pipeline.ScanOptions{Readers: 2, PartBytes: partBytes})
			require.NoError(t, err)
			require.Equal(t, want, got.rows)
		}
		_, _, err := readInput(t.Context(), Input{Files: saved(t, "in", whole[:len(whole)-5])})
		require.Error(t, err, "a cut-off %s file", kind)
	}
	_, got, err := readInput(t.Context(), Input{Stdin: strings.NewReader(packed(t, "gz", "k\n1", "2\n"))})
	require.NoError(t, err)
	require.Equal(t, rows{{"12"}}, got)
	_, _, err = readInput(t.Context(), Input{Files: saved(t, "in.xlsx", packed(t, "zip", "a", "b"))})
	require.ErrorContains(t, err, "save the sheet as CSV")
}

func TestFilesBindByName(t *testing.T) {
	files := saved(t, "0.csv", "", "a.csv", "Day 1\n\nk,Unit Price\n1,2", "b.csv", textfile.BOM+"unit_price,K\r\n3.5,4\r\n",
		"c.csv", "k,Unit Price\n", "d.csv.gz", packed(t, "gz", "Day 4\nLate\nk,Unit Price\n5,6\n"))
	schema, got, err := readInput(t.Context(), Input{Files: files})
	require.NoError(t, err)
	require.Equal(t, `k long, "Unit Price" decimal(18,1)`, schema)
	require.Equal(t, rows{{"1", "2.0"}, {"4", "3.5"}, {"5", "6.0"}}, got)

	_, _, err = readInput(t.Context(), Input{Files: saved(t, "a.csv", "k,v\n1,2\n", "b.csv", "k,w\n1,2\n")})
	require.ErrorContains(t, err, "b.csv, line 1: the header differs")
	require.ErrorContains(t, err, `lacks "v" and adds "w"`)
}

// meteredStore stands for a remote store, and counts what is read from it.
type meteredStore struct {
	storage.Store
	reads, bytes, open atomic.Int64
}

type meteredReader struct {
	storage.Reader
	store *meteredStore
}

func (s *meteredStore) Open(ctx context.Context, path string) (storage.Reader, error) {
	s.open.Add(1)
	reader, err := s.Store.Open(ctx, path)
	return meteredReader{reader, s}, err
}

func (r meteredReader) ReadAt(into []byte, offset int64) (int, error) {
	r.store.reads.Add(1)
	r.store.bytes.Add(int64(len(into)))
	return r.Reader.ReadAt(into, offset)
}

func (r meteredReader) Close() error {
	r.store.open.Add(-1)
	return r.Reader.Close()
}

func TestRemoteFilesAreReadOnceInLargeRequests(t *testing.T) {
	large, want := numbered(40_000)
	contents := []string{"a.csv", large}
	for i := range 40 {
		contents = append(contents, fmt.Sprintf("b%02d.csv", i), "k,v\n1,x\n")
		want = append(want, []string{"1", "x"})
	}
	files := saved(t, contents...)
	store := &meteredStore{Store: files[0].Store}
	for i := range files {
		files[i].Store, files[i].Root = store, "s3a://bucket"
	}
	source := opened(t, Input{Files: files})
	got, err := scanned(t.Context(), source, pipeline.ScanOptions{Readers: 2, PartBytes: 1 << 20})
	require.NoError(t, err)
	require.Equal(t, want, got.rows)
	require.Equal(t, source.Info().Bytes, got.bytes)
	require.Equal(t, source.Info().Bytes, store.bytes.Load())
	require.LessOrEqual(t, store.reads.Load(), int64(4+40))
	require.Zero(t, store.open.Load())
}

func TestAStreamIsReadOnce(t *testing.T) {
	skipIfShort(t)
	text, want := numbered(8 << 20 / 80)
	input := Input{Stdin: strings.NewReader(text + "0.5,late\n"), SpoolDir: t.TempDir()}
	source := opened(t, input)
	require.Empty(t, source.Info().Fingerprint)
	_, err := scanned(t.Context(), source, twoReaders)
	require.ErrorIs(t, err, pipeline.ErrSampleMisled)
	got, err := workertest.Read(t.Context(), source)
	require.NoError(t, err)
	require.Len(t, got, len(want)+1)
	require.Equal(t, []string{"100000.0", want[100_000][1]}, got[100_000])
	left, err := os.ReadDir(input.SpoolDir)
	require.NoError(t, err)
	require.Empty(t, left)

	// A declared schema never starts again, so it needs no folder for a copy.
	source = opened(t, Input{Stdin: strings.NewReader(text), SpoolDir: "missing", Schema: workertest.Schema(t, "k long, v text")})
	got, err = workertest.Read(t.Context(), source)
	require.NoError(t, err)
	require.Len(t, got, len(want))
	_, err = workertest.Read(t.Context(), source)
	require.ErrorContains(t, err, "a pipe can be read only once")
}

func TestABrokenStreamIsNoEnd(t *testing.T) {
	text, _ := numbered(20_000)
	broken := errors.New("broken")
	_, _, err := readInput(t.Context(), Input{Stdin: io.MultiReader(strings.NewReader(text), iotest.ErrReader(broken))})
	require.ErrorIs(t, err, broken)
}

func TestCancellingWakesASilentStream(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	from, to := io.Pipe()
	defer to.Close()
	go func() {
		_, _ = io.WriteString(to, "k\n1\n")
		cancel()
	}()
	_, err := Open(ctx, Input{Stdin: from})
	require.ErrorIs(t, err, context.Canceled)
}

// endless gives rows for ever, and counts their bytes.
type endless struct{ given atomic.Int64 }

func (e *endless) Read(into []byte) (int, error) {
	n := copy(into, strings.Repeat("1,x\n", 1024))
	e.given.Add(int64(n))
	return n, nil
}

func TestAnUnclosedQuoteIsRefusedEarly(t *testing.T) {
	text, _ := numbered(20_000)
	for start, line := range map[string]string{`"k,v`: "line 1:", "k,v\n1,\"": "line 2:", text + `1,"`: "line 40002:"} {
		var rest endless
		input := Input{Stdin: io.MultiReader(strings.NewReader(start), &rest), SpoolDir: t.TempDir(), Settings: workertest.Settings(t, "", settings{"max_row_size": "2MiB"})}
		source, err := Open(t.Context(), input)
		if err == nil {
			_, err = scanned(t.Context(), source, twoReaders)
			require.NoError(t, source.Close())
		}
		require.ErrorContains(t, err, line+" the row is longer than the limit of 2.0 MiB")
		require.Less(t, rest.given.Load(), int64(6<<20))
	}
}

func TestAnUnclosedQuoteMakesLittleGarbage(t *testing.T) {
	skipIfShort(t)
	const limit = 16 << 20
	for _, start := range []string{`"k,v`, "k,v\n1,\""} {
		input := Input{Files: saved(t, "in.csv", start+strings.Repeat("1,x\n", limit/3)), Settings: workertest.Settings(t, "", settings{"max_row_size": "16MiB"})}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _, err := readInput(t.Context(), input)
		runtime.ReadMemStats(&after)
		require.ErrorContains(t, err, "longer than the limit")
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(5*limit/2), start)
	}
}

func TestRowsLongerThanAWindow(t *testing.T) {
	skipIfShort(t)
	long := strings.Repeat("a\"\n,", maxWindow/3)
	text := "k,v\n1,\"" + strings.ReplaceAll(long, `"`, `""`) + "\"\n2,b\n"
	got, err := scanned(t.Context(), opened(t, inputOf(t, text, "", nil)), twoReaders)
	require.NoError(t, err)
	require.Len(t, got.rows, 2)
	require.True(t, got.rows[0][1] == long)
}

func TestAMendedRejectFileLoadsWithTheSameOptions(t *testing.T) {
	for name, c := range map[string]struct {
		files []string
		given settings
	}{
		"a title":       {[]string{"in.csv", "Title\nk;v\n1;a\nBAD;\"é;\n\"\"\"\n3;c;EXTRA\n"}, settings{"skip_rows": "1"}},
		"no header":     {[]string{"in.csv", "1\ta\r\nBAD\t\"é;\n\"\"\"\r\n3\tc\tEXTRA"}, settings{"header": "false"}},
		"Latin-1":       {[]string{"雪.csv", "k,v\n1,a\nBAD,\"\xE9;\n\"\"\"\n3,c,EXTRA\n"}, settings{"encoding": "latin1"}},
		"another order": {[]string{"a.csv", "k,v\n1,a\n", "b.csv", "v,k\n\"é;\n\"\"\",BAD\n", "c.csv", "k,v\n3,c,EXTRA\n"}, nil},
		"staged":        {[]string{"in.dat", "1\x1ea\x1e\nBAD\x1e\x1fé;\n\"\x1f\x1e\n3\x1ec\x1eEXTRA\x1e\n"}, settings{"DFInsertWorker.rowSeparator": `\u001E\n`}},
	} {
		t.Run(name, func(t *testing.T) {
			load := func(files ...string) pass {
				input := Input{Files: saved(t, files...), Schema: workertest.Schema(t, "k int, v text"), Settings: workertest.Settings(t, "", c.given)}
				got, err := scanned(t.Context(), opened(t, input), twoReaders)
				require.NoError(t, err)
				return got
			}
			first := load(c.files...)
			require.Equal(t, rows{{"1", "a"}}, first.rows)
			again := load(c.files[0], string(first.rejects))
			require.Len(t, again.faults, 2)
			mend := strings.NewReplacer("BAD", "2", ";EXTRA", "", "\tEXTRA", "", ",EXTRA", "", "\x1eEXTRA", "")
			require.Equal(t, rows{{"2", "é;\n\""}, {"3", "c"}}, load(c.files[0], mend.Replace(string(again.rejects))).rows)
		})
	}
}

func TestTheFingerprintFollowsFilesAndOptions(t *testing.T) {
	input := inputOf(t, "k\n1\n", "", nil)
	before := opened(t, input).Info().Fingerprint
	require.Equal(t, before, opened(t, input).Info().Fingerprint)
	require.NoError(t, os.WriteFile(input.Files[0].Path, []byte("k\n2\n"), 0o600))
	files, err := storage.Expand(t.Context(), input.Files[0].Location)
	require.NoError(t, err)
	input.Files = files
	rewritten := opened(t, input).Info().Fingerprint
	require.NotEqual(t, before, rewritten)
	input.Settings = workertest.Settings(t, "", settings{"verify": "true"})
	require.Equal(t, rewritten, opened(t, input).Info().Fingerprint)
	input.Settings = workertest.Settings(t, "", settings{"null_value": "2"})
	require.NotEqual(t, rewritten, opened(t, input).Info().Fingerprint)
}

func TestUnusedColumnsAreNotRead(t *testing.T) {
	source := opened(t, inputOf(t, "k,v\nabc,x\n", "k int, v text", nil))
	got, err := scanned(t.Context(), source, pipeline.ScanOptions{Readers: 1, Unused: []bool{true, false}})
	require.NoError(t, err)
	require.Equal(t, rows{{"x"}}, got.rows)
}
