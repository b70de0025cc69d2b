package catalog_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/test/testhome"
	"github.com/vqload/vqload/vql/catalog"
)

func open(t *testing.T, home string) *catalog.Catalog {
	t.Helper()
	store := testhome.State(t, home)
	return catalog.New(store.Catalog(), store.Key())
}

func named(name string) catalog.Name { return catalog.Name{Database: catalog.Admin, Name: name} }

func view(name string, reads ...string) catalog.View {
	v := catalog.View{Header: catalog.Header{Name: named(name), Class: catalog.Derived}}
	for _, read := range reads {
		v.Reads = append(v.Reads, named(read))
	}
	return v
}

func source(name, password string) catalog.DataSource {
	return catalog.DataSource{Header: catalog.Header{Name: named(name), Class: catalog.JDBC}, URI: "jdbc:postgresql://h/db", Password: password}
}

func TestDependencies(t *testing.T) {
	ctx, c := t.Context(), open(t, t.TempDir())
	for _, v := range []catalog.View{view("a"), view("b", "a"), view("c", "b"), view("other")} {
		require.NoError(t, c.Put(ctx, v, false))
	}
	require.ErrorIs(t, c.Put(ctx, view("a"), false), catalog.ErrExists)
	require.ErrorIs(t, c.Put(ctx, view("d", "nowhere"), false), catalog.ErrNotFound)
	require.ErrorContains(t, c.Put(ctx, view("a", "c"), true), "cycle")
	require.ErrorContains(t, c.Put(ctx, view("a", "a"), true), "cycle")

	require.NoError(t, c.Put(ctx, view("a", "other"), true))
	last, err := c.Entry(ctx, catalog.RefOf(view("c")))
	require.NoError(t, err)
	ordered, err := c.InOrder(ctx, []catalog.Entry{last})
	require.NoError(t, err)
	var names []string
	for _, e := range ordered {
		names = append(names, e.Name.Name)
	}
	require.Equal(t, []string{"admin", "other", "a", "b", "c"}, names)

	_, err = c.Drop(ctx, catalog.RefOf(view("a")), false)
	require.ErrorContains(t, err, "in use by view admin.b, view admin.c")
	dropped, err := c.Drop(ctx, catalog.RefOf(view("a")), true)
	require.NoError(t, err)
	require.Len(t, dropped, 3)
	left, err := c.List(ctx, catalog.KindView, catalog.Admin)
	require.NoError(t, err)
	require.Len(t, left, 1)
}

func TestTwoOpenersShareTheFileAndTheKey(t *testing.T) {
	home := t.TempDir()
	both := []*catalog.Catalog{open(t, home), open(t, home)}
	var group errgroup.Group
	for i := range 20 {
		group.Go(func() error { return both[i%2].Put(t.Context(), source(fmt.Sprint("s", i), fmt.Sprint("p", i)), false) })
	}
	require.NoError(t, group.Wait())
	for i := range 20 {
		found, err := both[1-i%2].DataSource(t.Context(), named(fmt.Sprint("s", i)))
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint("p", i), found.Password)
	}
}

func TestSecretsAreEncrypted(t *testing.T) {
	home := t.TempDir()
	ctx, c := t.Context(), open(t, home)
	require.NoError(t, c.Put(ctx, source("by_file", "hunter2"), false))
	t.Setenv(catalog.KeyVariable, "first key")
	require.NoError(t, c.Put(ctx, source("by_variable", "hunter2"), false))

	files, err := filepath.Glob(filepath.Join(home, "*.*"))
	require.NoError(t, err)
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NotContains(t, string(content), "hunter2", file)
		info, err := os.Stat(file)
		require.NoError(t, err)
		require.Zero(t, info.Mode().Perm()&0o077, file)
	}

	t.Setenv(catalog.KeyVariable, "second key")
	_, err = c.DataSource(ctx, named("by_file"))
	require.NoError(t, err)
	_, err = c.DataSource(ctx, named("by_variable"))
	require.ErrorContains(t, err, "encrypted with another key")
}

func TestMasking(t *testing.T) {
	for uri, want := range map[string]string{
		"postgres://etl:hunter2@db:5432/sales":                   "postgres://etl:****@db:5432/sales",
		"postgres://etl:hun@ter/2?@db/sales":                     "postgres://etl:****@db/sales",
		"postgres://etl:123@db/s?user=a@b&password=x":            "postgres://etl:****@db/s?user=a@b&password=****",
		"postgres://etl:${env:PW}@db/sales":                      "postgres://etl:${env:PW}@db/sales",
		"jdbc:postgresql://db:5432/s?user=a@b&password=x;y&z=1":  "jdbc:postgresql://db:5432/s?user=a@b&password=****&z=1",
		"jdbc:sqlserver://db:1433;user=a@b;Password={x;}}y};a=1": "jdbc:sqlserver://db:1433;user=a@b;Password=****;a=1",
		"jdbc:databricks://h:443/default;httpPath=p;PWD=x&y":     "jdbc:databricks://h:443/default;httpPath=p;PWD=****",
		"jdbc:oracle:thin:scott/tiger@//db:1521/svc":             "jdbc:oracle:thin:scott/****@//db:1521/svc",
		"jdbc:oracle:thin:@db:1521/svc":                          "jdbc:oracle:thin:@db:1521/svc",
		"abfss://box@account.dfs.core.windows.net/in?sig=abc":    "abfss://box@account.dfs.core.windows.net/in?sig=****",
		"/data/in.csv": "/data/in.csv",
	} {
		require.Equal(t, want, catalog.DataSource{URI: uri}.Masked().URI)
	}
	d := source("s", "hunter2")
	d.Hadoop = map[string]string{"fs.s3a.secret.key": "hunter2", "fs.s3a.endpoint": "http://127.0.0.1:9000"}
	d.Bulk = map[string]string{"AWS_SECRET_ACCESS_KEY": "hunter2", "HDFS_URI": "s3a://key:hunter2@bucket/"}
	require.NotContains(t, fmt.Sprint(d.Masked()), "hunter2")
	require.Equal(t, "http://127.0.0.1:9000", d.Masked().Hadoop["fs.s3a.endpoint"])
	require.Equal(t, "hunter2", d.Hadoop["fs.s3a.secret.key"])
}

func TestEnvironmentReferences(t *testing.T) {
	d := source("s", "${env:VQLOAD_TEST_PASSWORD}")
	_, err := d.Expanded(os.LookupEnv)
	require.ErrorContains(t, err, "VQLOAD_TEST_PASSWORD, which is not set")
	t.Setenv("VQLOAD_TEST_PASSWORD", "a$1${env:HOME}")
	d, err = d.Expanded(os.LookupEnv)
	require.NoError(t, err)
	require.Equal(t, "a$1${env:HOME}", d.Password)
}
