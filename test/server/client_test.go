package server

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/test/served"
	"github.com/vqload/vqload/worker/history"
)

// interrupt presses Ctrl-C during a command's load.
func (r *rig) interrupt(command *exec.Cmd, id string) outcome {
	var messages strings.Builder
	command.Stderr = &messages
	require.NoError(r.t, command.Start())
	r.await(id, history.Running)
	require.NoError(r.t, command.Process.Signal(os.Interrupt))
	_ = command.Wait()
	r.await(id, history.Cancelled)
	return outcome{status: command.ProcessState.ExitCode(), err: messages.String()}
}

func TestCommandsBehaveThroughTheServerAsOnTheirOwn(t *testing.T) {
	through := start(t)
	alone := &rig{Server: served.New(t, binary), t: t}
	const bad = "id,name\n1,a\nx,b\n"
	steps := []struct {
		status    int
		stdin     string
		arguments []string
	}{
		{0, "", []string{"load", "typed.csv", "--schema", everyType}},
		{1, "", []string{"load", "typed.csv"}},
		{2, "", []string{"load", "typed.csv", "--key", "i"}},
		{0, "", []string{"load", "typed.csv", "--table", "dry", "--dry-run", "--no-skip-empty-rows"}},
		{0, "", []string{"run", "-e", "SELECT * FROM typed"}},
		{0, "", []string{"run", "-e", "SELECT * FROM typed", "--format", "json"}},
		{0, numbers(manyRows), []string{"load", "-", "--table", "piped"}},
		{0, "", []string{"run", "-e", "SELECT * FROM piped", "--format", "csv"}},
		{0, numbers(manyRows), []string{"load", "-", "-"}},
		{1, bad + numbers(manyRows), []string{"load", "-", "out.csv", "--schema", "id long, name text"}},
		{3, bad, []string{"load", "-", "out.csv", "--schema", "id long, name text", "--max-errors", "1", "--reject-file", "bad.csv"}},
		{0, "CREATE DATASOURCE DF d ROUTE LOCAL 'LocalConnection' 'bad.csv'; CREATE TABLE v FROM d; SELECT * FROM v", []string{"shell"}},
		{1, "", []string{"run", "--continue-on-error", "-e", "\n SELEC 1; SELECT * FROM nothing; INSERT INTO piped VALUES (1, '\xff')"}},
		{1, "", []string{"load", "missing.csv"}},
	}
	varying := regexp.MustCompile(`/\S*vqload-served-\d+|vqload_\w{12}| in \S+ \(.*\)`)
	for _, step := range steps {
		var outcomes []outcome
		for _, r := range []*rig{alone, through} {
			r.file("typed.csv", everyRow)
			command := r.Command(step.arguments...)
			command.Stdin = strings.NewReader(step.stdin)
			o := finish(command)
			o.err = varying.ReplaceAllString(o.err, "")
			if len(o.out) < 10_000 {
				o.out = varying.ReplaceAllString(o.out, "")
			}
			outcomes = append(outcomes, o)
		}
		require.Equal(t, step.status, outcomes[0].status, "%v %s", step.arguments, outcomes[0].err)
		require.Equal(t, outcomes[0], outcomes[1], step.arguments)
	}
	require.EqualValues(t, 5, through.Metric(`vqload_loads_total{status="done"}`))
}

func TestCtrlCRollsBackInTheServer(t *testing.T) {
	r := start(t)
	r.table("t")
	r.source("many", manyRows)
	o := r.interrupt(r.Command("run", "-e", "INSERT INTO t SELECT * FROM many"+named("run")), "run")
	require.Equal(t, 1, o.status)
	require.Contains(t, o.err, "line 1: cancelled")

	// Its input is full, and stays open.
	load := r.Command("load", "-", "out.csv", "--schema", "id long, name text", "--execution-id", "load", "--max-rows-per-second", "1000")
	stdin, err := load.StdinPipe()
	require.NoError(t, err)
	go fmt.Fprint(stdin, numbers(10*manyRows))
	require.Equal(t, 1, r.interrupt(load, "load").status)
	require.NoFileExists(t, filepath.Join(r.Folder, "out.csv"))
	require.Zero(t, r.count("t"))
}

func TestAKilledClientsInputIsNotTakenForWhole(t *testing.T) {
	r := start(t)
	load := r.Command("load", "-", "out.csv", "--schema", "id long, name text", "--execution-id", "cut")
	stdin, err := load.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, load.Start())
	fmt.Fprint(stdin, numbers(manyRows))
	require.NoError(t, load.Process.Kill())
	_ = load.Wait()
	r.await("cut", history.Cancelled)
	require.NoFileExists(t, filepath.Join(r.Folder, "out.csv"))
}

func TestAScriptEndsWithItsServer(t *testing.T) {
	r := start(t)
	run := r.Command("run", "--continue-on-error")
	var messages strings.Builder
	run.Stderr = &messages
	stdin, err := run.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, run.Start())
	fmt.Fprintln(stdin, "CREATE DATABASE d;")
	r.until("the first statement", func() bool { return strings.Contains(r.exec(r.admin, "LIST DATABASES"), "\nd") })
	r.Stop()
	fmt.Fprintln(stdin, "HELP; HELP;")
	require.Error(t, run.Wait())
	require.Equal(t, 1, strings.Count(messages.String(), "the connection to the server was lost"), messages.String())
}

func TestTheClientsEnvironmentIsNotSwapped(t *testing.T) {
	r := start(t)
	r.Env = append(r.Env, "ORDERS="+r.file("a.csv", numbers(1)))
	require.Equal(t, "id,name\n0,name 0\n", r.succeeds("run", "--format", "csv", "-e",
		"CREATE DATASOURCE DF d ROUTE LOCAL 'LocalConnection' '${env:ORDERS}'; CREATE TABLE v FROM d; SELECT * FROM v").out)
	r.refuses(r.admin, "38000", "SELECT * FROM v")

	r.Env = append(r.Env, "AWS_PROFILE=other", "PGPASSWORD=other")
	require.Contains(t, r.succeeds("load", "a.csv").err, "differs in AWS_PROFILE, PGPASSWORD")
	require.Zero(t, r.Metric(`vqload_loads_total{status="done"}`))
	require.Equal(t, 1, r.count("a"))
	require.Equal(t, 2, finish(r.Command("run", "-e", "HELP", "--server", r.Address)).status)
}
