// Package upgrade tests that a home folder of the released version opens whole.
// testdata/make.sh wrote the folder, and shows what is in it.
package upgrade

import (
	"bytes"
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // the driver
)

// writtenAt is where the folder was when the archive was made.
const writtenAt = "/tmp/vqload-home"

type home struct{ path, program string }

// unpack makes the folder as it would be had it been written at its new place.
func unpack(t *testing.T) home {
	path, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	h := home{path: path, program: filepath.Join(t.TempDir(), "vqload")}
	for _, command := range [][]string{
		{"go", "build", "-ldflags=-s -w", "-o", h.program, "../../cmd/vqload"},
		{"tar", "-xzf", "testdata/home.tar.gz", "-C", h.path},
	} {
		output, err := exec.Command(command[0], command[1:]...).CombinedOutput()
		require.NoError(t, err, string(output))
	}
	history, err := sql.Open("sqlite", filepath.Join(h.path, "history.db"))
	require.NoError(t, err)
	defer history.Close()
	_, err = history.Exec("UPDATE loads SET record = replace(record, ?, ?)", writtenAt, h.path)
	require.NoError(t, err)
	return h
}

func (h home) try(arguments ...string) (stdout, stderr string, err error) {
	var out, notices bytes.Buffer
	command := exec.Command(h.program, arguments...)
	command.Dir, command.Stdout, command.Stderr = h.path, &out, &notices
	command.Env = append(os.Environ(), "VQLOAD_HOME="+h.path, "VQLOAD_SECRET_KEY=", "AWS_EC2_METADATA_DISABLED=true")
	err = command.Run()
	return out.String(), notices.String(), err
}

func (h home) run(t *testing.T, arguments ...string) (stdout, stderr string) {
	t.Helper()
	stdout, stderr, err := h.try(arguments...)
	require.NoError(t, err, stderr)
	return stdout, stderr
}

func (h home) query(t *testing.T, vql string) string {
	t.Helper()
	stdout, _ := h.run(t, "run", "--format", "csv", "-e", vql)
	return stdout
}

func TestAReleasedHomeFolderOpensWhole(t *testing.T) {
	h := unpack(t)

	t.Run("the views answer, and the cache is still valid", func(t *testing.T) {
		require.Equal(t, "id,customer,total\n1,north,10.50\n2,south,20.25\n3,north,5.00\n", h.query(t, "SELECT * FROM orders ORDER BY id"))
		require.Equal(t, "id\n1\n3\n", h.query(t, "SELECT * FROM northern ORDER BY id"))
		require.Equal(t, "customer,total\nnorth,15.50\nsouth,20.25\n", h.query(t, "SELECT * FROM revenue ORDER BY customer"))
		require.Equal(t, 1, strings.Count(h.query(t, "LIST LOADS"), "CACHE_"), "reading the view loaded its cache again")
		require.Contains(t, h.query(t, "EXPLAIN SELECT * FROM revenue"), "read the cache of admin.revenue")
	})

	t.Run("the user logs in, with the same rights", func(t *testing.T) {
		const login = "CONNECT USER analyst PASSWORD 'dummy-password' DATABASE admin; "
		require.Equal(t, "n\n3\n", h.query(t, login+"SELECT COUNT(*) AS n FROM orders"))
		require.Equal(t, "id\n1\n3\n", h.query(t, login+"SELECT * FROM northern ORDER BY id"))
		for vql, refusal := range map[string]string{
			login + "SELECT * FROM revenue":               "READ",
			strings.Replace(login, "dummy", "another", 1): "password",
		} {
			_, stderr, err := h.try("run", "-e", vql)
			require.Error(t, err, vql)
			require.Contains(t, stderr, refusal)
		}
	})

	t.Run("the schedule, the property and the data source are there", func(t *testing.T) {
		require.Regexp(t, `yearly.*30 2 1 1 \*.*REFRESH revenue`, h.query(t, "LIST SCHEDULES"))
		require.Regexp(t, `vqload.limit.rows,12345`, h.query(t, "LIST PROPERTIES"))
		source := h.query(t, "DESC VQL DATASOURCE JDBC shop")
		require.Contains(t, source, "jdbc:postgresql://127.0.0.1:1/sales")
		require.Contains(t, source, "USERPASSWORD")
		require.NotContains(t, source, "dummy-source-password")
	})

	t.Run("the interrupted load is cleared up, and can be rerun", func(t *testing.T) {
		leftovers := func() []string {
			names, err := filepath.Glob(filepath.Join(h.path, ".vqload.*.tmp"))
			require.NoError(t, err)
			return names
		}
		require.Len(t, leftovers(), 1)
		require.Contains(t, h.query(t, "DESC LOAD interrupted"), "status,interrupted")
		h.run(t, "load", "events.csv", "events.parquet", "--execution-id", "interrupted")
		require.Empty(t, leftovers())
		rows, _ := h.run(t, "load", "events.parquet", "-")
		require.Equal(t, "n\n1\n2\n3\n", rows)
	})

	t.Run("the finished load does not load again", func(t *testing.T) {
		rerun := []string{"load", "orders.csv", "--mode", "append", "--execution-id", "finished"}
		_, stderr := h.run(t, rerun...)
		require.Contains(t, stderr, "finished was already done")

		// The record has no checksum, so a file that was written since may have other rows.
		later := time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
		require.NoError(t, os.Chtimes(filepath.Join(h.path, "orders.csv"), later, later))
		_, stderr, err := h.try(rerun...)
		require.Error(t, err)
		require.Contains(t, stderr, "its source has been written since")
		require.Equal(t, "n\n3\n", h.query(t, "SELECT COUNT(*) AS n FROM orders"))
	})
}
