// Package scripts tests the vqload program from outside. Each file in testdata
// is a testscript, with its own home folder and these commands besides:
//
//	exits N PROGRAM ARG...  runs a program that must end with status N
//	postgres                makes a database, and sets $PG to its URI
//	psql SQL                runs SQL there with psql, and sets stdout
//	bucket                  makes a bucket on MinIO, and sets $BUCKET and $S3_*
//	hdfs, trino, spark, mysql  see lake_test.go
package scripts

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/vqload/vqload/test/engines"
)

// program is the path of the binary under test.
var program string

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		// Every test here runs the binary, which takes long to build.
		return
	}
	folder, err := os.MkdirTemp("", "vqload-scripts-")
	if err == nil {
		program = filepath.Join(folder, "vqload")
		build := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, "../../cmd/vqload")
		build.Stderr = os.Stderr
		err = build.Run()
	}
	status := 1
	if err == nil {
		status = m.Run()
	}
	if err := errors.Join(err, os.RemoveAll(folder)); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

func TestScripts(t *testing.T) {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(program)+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("VQLOAD_HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("AWS_EC2_METADATA_DISABLED", "true")
			env.Setenv("ROOT", root)
			env.Values[servers{}] = &servers{t: env.T().(testing.TB)}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "postgres": postgres, "psql": psql, "bucket": bucket,
			"hdfs": hdfs, "trino": trino, "spark": spark, "mysql": mysql,
		},
	})
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	status, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("the exit status is %d, not %s", status, args[0])
	}
}

// servers are those that one script uses.
type servers struct {
	t        testing.TB
	postgres *engines.PostgresServer
}

func serversOf(ts *testscript.TestScript) *servers { return ts.Value(servers{}).(*servers) }

func postgres(ts *testscript.TestScript, _ bool, _ []string) {
	s := serversOf(ts)
	s.postgres = new(engines.Postgres(s.t).NewDatabase(s.t))
	ts.Setenv("PG", s.postgres.URI())
}

func psql(ts *testscript.TestScript, _ bool, args []string) {
	s := serversOf(ts)
	fmt.Fprintln(ts.Stdout(), s.postgres.Query(s.t, args[0]))
}

func bucket(ts *testscript.TestScript, _ bool, _ []string) {
	t := serversOf(ts).t
	server := engines.MinIO(t)
	ts.Setenv("BUCKET", server.NewBucket(t))
	for variable, key := range map[string]string{"S3_ENDPOINT": "endpoint", "S3_KEY": "access.key", "S3_SECRET": "secret.key"} {
		ts.Setenv(variable, server.Hadoop()["fs.s3a."+key])
	}
}
