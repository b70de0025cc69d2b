package properties_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/test/testhome"
)

const (
	delimited = properties.Prefix + "DFInsertWorker."
	parquet   = properties.Prefix + "HdfsInsertWorker."
)

func newStore(t *testing.T) (*properties.Store, string) {
	storage := testhome.State(t, t.TempDir()).Properties()
	return properties.NewStore(storage, []properties.Adapter{
		{Name: "oracle", Follows: []*properties.Declaration{properties.EmptyAsNull.Declaration}}, {Name: "postgresql"}, {Name: "spark"},
	}), storage.Location()
}

func set(t *testing.T, store *properties.Store, key, value string) properties.Change {
	t.Helper()
	change, err := store.Set(key, value)
	require.NoError(t, err)
	return change
}

func resolve(t *testing.T, store *properties.Store, scope properties.Scope) *properties.Settings {
	t.Helper()
	settings, err := store.Resolve(scope)
	require.NoError(t, err)
	return settings
}

func TestDefaults(t *testing.T) {
	require.Equal(t, "UTF-8", properties.Encoding.Of(nil).Name)
	require.Equal(t, "\x1e", properties.FieldSeparator.Of(nil))
	require.Equal(t, "\x1f", properties.QuoteCharacter.Of(nil))
	require.Equal(t, "\x1e\n", properties.RowSeparator.Of(nil))
	require.Equal(t, properties.Snappy, properties.Compression.Of(nil))
	require.Equal(t, 38, properties.DecimalPrecision.Of(nil))
	require.Equal(t, 20, properties.DecimalScale.Of(nil))
	require.Equal(t, 20, properties.S3ClientCacheSize.Of(nil))
	require.False(t, properties.DelimitedIsSet(nil))
}

func TestEveryDefaultIsValidAndEveryNameUnique(t *testing.T) {
	store, _ := newStore(t)
	for _, d := range properties.Declarations() {
		require.NotEmpty(t, d.Help, d.Key)
		if d.Default != "" {
			resolve(t, store, properties.Scope{Statement: map[string]string{d.Key: d.Default}})
		}
		for _, name := range []string{d.Key, d.Alias} {
			if key, err := store.ParseKey(name); name != "" {
				require.NoError(t, err)
				require.Same(t, d, key.Declaration, name)
			}
		}
	}
}

func TestEachLevelBeatsThoseBelowIt(t *testing.T) {
	store, _ := newStore(t)
	scope := properties.Scope{Adapter: "Oracle"}
	expect := func(separator string, level properties.Level) {
		t.Helper()
		settings := resolve(t, store, scope)
		require.Equal(t, separator, properties.FieldSeparator.Of(settings))
		for _, value := range settings.List() {
			if value.Key == properties.FieldSeparator.Key {
				require.Equal(t, level, value.Level)
			}
		}
	}
	expect("\x1e", properties.FromDefault)
	scope.AdapterDefaults = map[string]string{"DFInsertWorker.fieldSeparator": "a"}
	expect("a", properties.FromAdapterDefault)
	require.False(t, properties.DelimitedIsSet(resolve(t, store, scope)))
	set(t, store, delimited+"fieldSeparator", "b")
	expect("b", properties.FromGeneralKey)
	set(t, store, delimited+"ORACLE.fieldSeparator", "c")
	set(t, store, delimited+"spark.fieldSeparator", "other")
	expect("c", properties.FromAdapterKey)
	scope.DataSource = map[string]string{delimited + "fieldSeparator": "d"}
	expect("d", properties.FromDataSource)
	scope.Statement = map[string]string{"DFInsertWorker.fieldSeparator": "e"}
	expect("e", properties.FromStatement)
	scope.Statement["DFInsertWorker.oracle.fieldSeparator"] = "f"
	expect("f", properties.FromStatement)

	scope = properties.Scope{Adapter: "oracle"}
	_, err := store.Unset(delimited + "oracle.fieldSeparator")
	require.NoError(t, err)
	expect("b", properties.FromGeneralKey)
}

func TestSettingsKeepTheValuesTheyStartedWith(t *testing.T) {
	store, _ := newStore(t)
	set(t, store, parquet+"parquet.compression", "GZIP")
	running := resolve(t, store, properties.Scope{})
	change := set(t, store, parquet+"parquet.compression", "lzo")
	require.Equal(t, "GZIP", *change.Old)
	require.Equal(t, properties.Gzip, properties.Compression.Of(running))
	require.Equal(t, properties.LZO, properties.Compression.Of(resolve(t, store, properties.Scope{})))
}

func TestSetRefuses(t *testing.T) {
	store, path := newStore(t)
	for _, c := range []struct{ key, value, message string }{
		{delimited + "encodng", "UTF-8", "did you mean '" + delimited + "encoding'"},
		{delimited + "orcale.encoding", "UTF-8", "did you mean '" + delimited + "oracle.encoding'"},
		{properties.Prefix + "DFInsertWoker.encoding", "UTF-8", "did you mean '" + delimited + "encoding'"},
		{parquet + "compression", "gzip", "did you mean '" + parquet + "parquet.compression'"},
		{"compression", "gzip", "did you mean '" + parquet + "parquet.compression'"},
		{"vqload.concurency", "2", "did you mean 'vqload.concurrency'"},
		{delimited + "encoding", "klingon", "charset name"},
		{delimited + "fieldSeparator", "", "one or more characters"},
		{delimited + "quoteCharacter", "''", "exactly one character"},
		{parquet + "parquet.compression", "brotli", "off, snappy, gzip, lzo or zstd"},
		{parquet + "decimal.parquet.decimal.precision", "39", "from 1 to 38"},
		{"vqload.dryRun", "true", "one load only"},
		{"vqload.executionIdTemplate", "nightly", "{time}"},
		{"vqload.maxErrors", "101%", "0.5%"},
	} {
		_, err := store.Set(c.key, c.value)
		require.ErrorContains(t, err, c.message, c.key)
	}
	require.NoFileExists(t, path)
}

func TestScaleStaysWithinPrecision(t *testing.T) {
	store, _ := newStore(t)
	require.Contains(t, set(t, store, properties.DecimalPrecision.Key, "10").Notice, "scale 20 is above the precision 10")
	_, err := store.Set(properties.DecimalScale.Key, "11")
	require.ErrorContains(t, err, "scale 11 is above the precision 10")
	require.Empty(t, set(t, store, properties.DecimalScale.Key, "2").Notice)
}

func TestOtherDenodoKeysAreStoredWithANotice(t *testing.T) {
	store, _ := newStore(t)
	noDefaults := func(string) map[string]string { return nil }
	for key, shown := range map[string]string{
		"com.denodo.vdb.cache.cacheStatus":         "7",
		delimited + "snowflake.maxParallelUploads": "7",
		"com.denodo.security.ssl.keyStorePassword": properties.Mask,
	} {
		require.Contains(t, set(t, store, key, "7").Notice, "no effect")
		value, found, err := store.Get(key, noDefaults)
		require.NoError(t, err)
		require.True(t, found)
		require.Equal(t, shown, value.Text)
	}
}

func TestSeparatorSpellings(t *testing.T) {
	for typed, want := range map[string]string{
		"|": "|", `\t`: "\t", "\t": "\t", `\r\n`: "\r\n", `\\`: `\`, `\`: `\`, `\\t`: `\t`, `\u001E`: "\x1e",
		"0x1E": "\x1e", "0x1e0x0A": "\x1e\n", "0x": "0x", `~\u00e9~`: "~é~", " ": " ", `\x01`: "\x01", `\001`: "\x01", `\\001`: `\001`, `\xE9`: `\xE9`,
	} {
		got, err := properties.ParseSeparator(typed)
		require.NoError(t, err)
		require.Equal(t, want, got, typed)
	}
}

func TestAnySeparatorSurvivesTheFile(t *testing.T) {
	store, _ := newStore(t)
	rapid.Check(t, func(r *rapid.T) {
		pieces := rapid.SampledFrom([]string{" ", "\t", "\n", "\r", `\`, "=", ":", "#", "!", "${x}", "é", "😀", "\x1e", "\f", "t", "0x1E"})
		separator := ""
		for _, piece := range rapid.SliceOfN(pieces, 1, 4).Draw(r, "pieces") {
			separator += piece
		}
		set(t, store, properties.FieldSeparator.Key, properties.FormatSeparator(separator))
		require.Equal(r, separator, properties.FieldSeparator.Of(resolve(t, store, properties.Scope{})))
	})
}

func TestCharsetNames(t *testing.T) {
	for name, want := range map[string]string{
		"utf8": "é", "UTF-16": "\xfe\xff\x00\xe9", "UTF-16LE": "\xe9\x00", "UnicodeBigUnmarked": "\x00\xe9",
		"latin1": "\xe9", "ISO8859_1": "\xe9", "Cp1252": "\xe9", "windows-1252": "\xe9", "Cp850": "\x82", "UTF-32LE": "\xe9\x00\x00\x00",
	} {
		charset, err := properties.ParseCharset(name)
		require.NoError(t, err, name)
		got, err := charset.Encoding.NewEncoder().String("é")
		require.NoError(t, err)
		require.Equal(t, want, got, name)
		again, err := properties.ParseCharset(charset.Name)
		require.NoError(t, err)
		require.Equal(t, charset.Name, again.Name)
	}
}

func TestOwnValues(t *testing.T) {
	settings, err := properties.Of("", map[string]string{
		"concurrency": "2C", "MAX_ERRORS": "0.5%", "timeout": "90", "vqload.fileSize": "64MiB", "partition_by": "a, b",
	})
	require.NoError(t, err)
	require.Equal(t, 2*runtime.GOMAXPROCS(0), properties.Concurrency.Of(settings))
	require.Equal(t, properties.Tolerance{Percent: 0.5}, properties.MaxErrors.Of(settings))
	require.Equal(t, 90*time.Second, properties.Timeout.Of(settings))
	require.EqualValues(t, 64<<20, properties.FileSize.Of(settings))
	require.Equal(t, []string{"a", "b"}, properties.PartitionBy.Of(settings))
}

func TestAFileEditedByHand(t *testing.T) {
	store, path := newStore(t)
	text := "\uFEFF# for the old warehouse\r\n" + delimited + "Oracle.encoding = UTF-16\r\njava.env.DENODO_JRE_OPTIONS=-Xmx4g\r\n"
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	require.Equal(t, "UTF-16", properties.Encoding.Of(resolve(t, store, properties.Scope{Adapter: "oracle"})).Name)

	set(t, store, delimited+"rowSeparator", `\n`)
	saved, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Contains(t, string(saved), "# for the old warehouse")
	require.Contains(t, string(saved), "-Xmx4g")

	require.NoError(t, os.WriteFile(path, []byte(delimited+"encodng=UTF-16\n"), 0o600))
	_, err = store.Resolve(properties.Scope{})
	require.ErrorContains(t, err, path)
	require.ErrorContains(t, err, "did you mean")
	_, err = store.Unset(delimited + "encodng")
	require.NoError(t, err)
	resolve(t, store, properties.Scope{})
}

func TestConcurrentWritersLoseNoValue(t *testing.T) {
	store, path := newStore(t)
	var writers sync.WaitGroup
	for i := range 20 {
		other := properties.NewStore(testhome.State(t, filepath.Dir(path)).Properties(), nil)
		writers.Go(func() { set(t, other, fmt.Sprint("com.denodo.key", i), "v") })
	}
	writers.Wait()
	stored, err := store.Stored()
	require.NoError(t, err)
	require.Len(t, stored, 20)
}
