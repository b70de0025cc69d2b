package server

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/test/served"
	"github.com/vqload/vqload/worker/history"
)

const denied = "42501"

func TestGrantsHoldAtOnce(t *testing.T) {
	r := start(t)
	r.table("t")
	r.source("s", 2)
	bob := r.user("bob", "")
	r.refuses(bob, denied, "SELECT * FROM s")
	r.exec(r.admin, "ALTER USER bob GRANT EXECUTE ON admin.s")
	r.exec(bob, "SELECT * FROM s")
	r.refuses(bob, denied, "INSERT INTO t SELECT * FROM s")
	r.exec(r.admin, "ALTER USER bob GRANT WRITE ON admin.t")
	r.exec(bob, "INSERT INTO t SELECT * FROM s")
	r.refuses(bob, denied, "INSERT INTO t SELECT * FROM t")

	r.exec(r.admin, "DROP VIEW s; CREATE TABLE s FROM s_file; CREATE DATABASE other")
	r.refuses(bob, denied, "SELECT * FROM s")
	r.refuses(bob, denied, "CONNECT DATABASE other")
	r.exec(r.admin, "ALTER USER bob GRANT READ ON admin")
	r.refuses(r.admin, "38000", "ALTER USER bob REVOKE READ ON admin.s")
	require.Equal(t, "bob|f|CONNECT ON admin, WRITE ON admin.t, READ ON admin|", r.exec(r.admin, "DESC USER bob"))

	r.exec(bob, "CONNECT USER admin PASSWORD '"+served.Password+"'; LIST USERS; CLOSE")
	r.refuses(bob, denied, "LIST USERS")
	r.exec(r.admin, "DROP USER bob; CREATE USER ADMIN bob 'another'")
	r.refuses(bob, denied, "HELP")
	r.refuses(r.admin, "38000", "DROP USER admin")
}

func TestWhatIsForAdministratorsOnly(t *testing.T) {
	r := start(t)
	r.table("t")
	r.source("s", 2)
	r.exec(r.admin, "SET 'DFInsertWorker.fieldSeparator' = 'unseen'; INSERT INTO t SELECT * FROM s CONTEXT ('execution_id' = 'theirs')")
	bob := r.user("bob", "GRANT ALL PRIVILEGES ON admin")
	for _, vql := range []string{
		"SET 'vqload.concurrency' = '1'", "LIST PROPERTIES", "LIST PROPERTY CHANGES", "SELECT * FROM GET_PARAMETER('vqload.concurrency')",
		"CREATE DATASOURCE DF d ROUTE LOCAL 'LocalConnection' 's.csv'", "CREATE TABLE u FROM s_file", "DESC DATASOURCE s_file", "DESC VQL VIEW s",
		"INSERT INTO t SELECT * FROM s CONTEXT ('reject_file' = 'x.csv')", "SELECT * FROM s CONTEXT ('delimiter' = ';')",
		"CREATE USER eve 'x'", "ALTER USER admin 'x'", "ALTER USER bob GRANT ROLE serveradmin", "DROP USER bob",
		"DESC LOAD theirs", "CANCEL LOAD theirs", "INSERT INTO t SELECT * FROM s CONTEXT ('execution_id' = 'theirs')",
		"CREATE SCHEDULE x CRON '@daily' AS CREATE REMOTE TABLE u INTO embedded AS SELECT * FROM s",
		"CREATE SCHEDULE x CRON '@daily' AS INSERT INTO t SELECT * FROM s CONTEXT ('reject_file' = 'x.csv')",
	} {
		r.refuses(bob, denied, vql)
	}
	_, err := try(bob, "SELECT * FROM read_csv('"+filepath.Join(r.Folder, "s.csv")+"')")
	require.Error(t, err)
	require.Empty(t, r.exec(bob, "LIST LOADS"))

	mine := r.await(r.submit("bob", "INSERT INTO t SELECT * FROM s"), history.Done)
	require.Contains(t, r.exec(r.admin, "DESC LOAD '"+mine.ID+"'"), "unseen")
	_, listed := r.call("bob", http.MethodGet, "/api/loads", nil)
	_, graph := r.call("bob", http.MethodGet, "/api/views", nil)
	require.Contains(t, listed, mine.ID)
	require.NotRegexp(t, "unseen|theirs|s_file|"+r.Folder, listed+graph+r.exec(bob, "DESC LOAD '"+mine.ID+"'"))
	for _, method := range []string{http.MethodGet, http.MethodPut} {
		status, _ := r.call("bob", method, "/api/properties", map[string]any{"key": "vqload.concurrency", "value": "1"})
		require.Equal(t, http.StatusForbidden, status)
	}
	load := r.Command("load", "s.csv", "--server", "bob:"+served.Password+"@"+r.Address)
	require.Contains(t, finish(load).err, "permission denied")
	r.exec(bob, "ALTER USER bob 'a new one'")
}

func TestASetHoldsEverywhereAndIsRecorded(t *testing.T) {
	r := start(t)
	r.exec(r.admin, "SET 'DFInsertWorker.fieldSeparator' = ';'; SET 'DFInsertWorker.fieldSeparator' = '#'")
	require.Contains(t, r.succeeds("load", r.file("a.csv", numbers(1)), "a.dat").err, "Loaded 1 row")
	written, err := os.ReadFile(filepath.Join(r.Folder, "a.dat"))
	require.NoError(t, err)
	require.Contains(t, string(written), "0#")
	r.exec(r.admin, "SET 'DFInsertWorker.fieldSeparator' = NULL")
	require.Regexp(t, `^20.*\|admin\|com.*fieldSeparator\|#\|\n.*\|;\|#\n.*\|\|;$`, r.exec(r.admin, "LIST PROPERTY CHANGES"))
}

func TestFailedLoginsAreSlowed(t *testing.T) {
	r := start(t)
	began, failures := time.Now(), make(chan error)
	for range 3 {
		go func() {
			_, err := pgx.Connect(t.Context(), strings.Replace(r.URI("admin"), served.Password, "wrong", 1))
			failures <- err
		}()
	}
	for range 3 {
		requireCode(t, "28P01", <-failures)
	}
	require.Greater(t, time.Since(began), (250+500+1000)*time.Millisecond)
	require.EqualValues(t, 3, r.Metric("vqload_failed_logins_total"))
}

func TestNoSecretIsKeptInTheClear(t *testing.T) {
	r := start(t)
	r.table("t")
	// Listings keep only the start of a statement.
	insert := "INSERT INTO t VALUES (1, '" + strings.Repeat(" ", 2000) + "hush-3')"
	r.exec(r.admin, `SET 'vqload.server.backgroundLoads' = '0'; CREATE USER bob 'hush-1';
		CREATE DATASOURCE JDBC d DATABASEURI = 'jdbc:postgresql://127.0.0.1:1/d' USERPASSWORD = 'hush-2';
		CREATE SCHEDULE s CRON '@daily' AS `+insert)
	r.submit("admin", insert)
	_, loads := r.call("admin", http.MethodGet, "/api/loads", nil)
	require.NotContains(t, loads+r.exec(r.admin, "LIST SCHEDULES"), "hush")
	require.NoError(t, filepath.WalkDir(r.Folder, func(path string, _ fs.DirEntry, err error) error {
		text, _ := os.ReadFile(path)
		require.False(t, regexp.MustCompile("hush|"+served.Password).Match(text), path)
		return err
	}))
	for _, name := range []string{"server.json", "state.db"} {
		info, err := os.Stat(filepath.Join(r.Home(), name))
		require.NoError(t, err)
		require.EqualValues(t, 0o600, info.Mode().Perm(), name)
	}
}

func TestARandomPasswordIsShownOnce(t *testing.T) {
	t.Parallel()
	s := served.New(t, binary)
	s.Env = append(s.Env, "VQLOAD_ADMIN_PASSWORD=")
	s.Start().Stop()
	shown := regexp.MustCompile(`not shown again: (\w+)`).FindAllStringSubmatch(s.Start().Log(), -1)
	require.Len(t, shown, 1)
	require.Zero(t, finish(s.Command("run", "-e", "LIST USERS", "--server", "admin:"+shown[0][1]+"@"+s.Address)).status)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	s := served.New(t, binary)
	for _, flags := range [][]string{{"--listen", "0.0.0.0:0", "--http", "127.0.0.1:0"}, {"--listen", "127.0.0.1:0", "--http", ":0"}} {
		o := finish(s.Command(append([]string{"serve"}, flags...)...))
		require.Equal(t, 2, o.status)
		require.Contains(t, o.err, "needs TLS")
	}
	s.Start("--tls-self-signed")
	certificate := filepath.Join(s.Home(), "tls.crt")
	_, err := pgx.Connect(t.Context(), s.URI("admin"))
	requireCode(t, "28000", err)
	conn, err := pgx.Connect(t.Context(), strings.Replace(s.URI("admin"), "disable", "verify-full&sslrootcert="+certificate, 1))
	require.NoError(t, err)
	require.NoError(t, conn.Close(t.Context()))

	s.Env = append(s.Env, "VQLOAD_PASSWORD="+served.Password)
	require.Contains(t, finish(s.Command("run", "-e", "HELP", "--server", s.Address)).err, "--server-ca")
	require.Zero(t, finish(s.Command("run", "-e", "HELP", "--server", s.Address, "--server-ca", certificate)).status)
	require.Zero(t, finish(s.Command("run", "-e", "HELP")).status)
	require.Zero(t, finish(s.Command("serve", "--check")).status)
	require.Contains(t, finish(s.Command("serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")).err, "another vqload serve")
	s.Stop()
	require.Equal(t, 1, finish(s.Command("serve", "--check")).status)
	require.Contains(t, finish(s.Command("run", "-e", "HELP", "--server", s.Start().Address, "--server-ca", certificate)).err, "password is not sent")
}
