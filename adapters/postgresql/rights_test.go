package postgresql_test

import (
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// granted runs statements in which @ stands for a new table and # for a new login, and returns the table as that login has it.
func (s *server) granted(statements string) *adaptertest.Table {
	user := engines.UniqueName("u")
	s.exec("CREATE ROLE " + user + " LOGIN PASSWORD 'dummy'; GRANT USAGE ON SCHEMA " + s.Config.Driver["currentSchema"] + " TO " + user)
	s.t.Cleanup(func() { s.exec("DROP OWNED BY " + user + "; DROP ROLE " + user) })
	theirs := s.with(func(c *adapters.Config) { c.User, c.Password = user, "dummy" }).table("")
	theirs.Name = s.table(strings.ReplaceAll(statements, "#", user)).Name
	return theirs
}

func TestEachModeWorksWithItsLeastRightsAndNamesAMissingOne(t *testing.T) {
	const filled = keyed + "INSERT INTO @ VALUES (1, 'old'); "
	s := newServer(t)
	for _, c := range []struct {
		mode             pipeline.Mode
		definition, want string
		rights           []string
	}{
		{pipeline.Append, keyed, "(1,a) (2,b)", []string{`INSERT ("id", "name")`}},
		{pipeline.Upsert, filled, "(1,a) (2,b)", []string{`INSERT ("id", "name")`, `SELECT ("id")`, `UPDATE ("name")`}},
		{pipeline.Replace, filled, "(1,a) (2,b)", []string{`INSERT ("id", "name")`, "DELETE"}},
		{
			pipeline.Replace, filled + referredTo + "INSERT INTO @_child VALUES (1); GRANT SELECT (name) ON @ TO #; ", "(1,a) (2,b)",
			[]string{`INSERT ("id", "name")`, "DELETE", `SELECT ("id")`, `UPDATE ("name")`},
		},
	} {
		all := c.definition + "GRANT " + strings.Join(c.rights, ", ") + " ON @ TO #; "
		loaded := rows{{"1", "a"}, {"2", "b"}}
		table := s.granted(all)
		table.Load(c.mode, pairs, loaded)
		require.Equal(t, c.want, s.rows(table.SQL()))
		for _, right := range c.rights {
			require.ErrorContains(t, s.granted(all+"REVOKE "+right+" ON @ FROM #").Try(c.mode, pairs, loaded), "GRANT "+right+" ON")
		}
	}
	require.ErrorContains(t, s.granted(keyed+"GRANT ALL ON @ TO #").Try(pipeline.Refresh, "id int", rows{{"1"}}), "only the owner")
}

func TestColumnRightsKeepTheGuardsOfTheLock(t *testing.T) {
	s := newServer(t)
	table := s.granted("CREATE TABLE @ (id int, name text); GRANT SELECT (id), INSERT (id, name), UPDATE (name) ON @ TO #")
	failures := make([]error, 3)
	var group sync.WaitGroup
	for i := range failures {
		source := workertest.Source(t, pairs, numbered(3000, strconv.Itoa(i)))
		plan := workertest.Plan(t, source, table.DB.Table(table.Name), pipeline.Upsert, "", nil)
		plan.Request.Key = []string{"id"}
		group.Go(func() { _, failures[i] = pipeline.Execute(t.Context(), plan) })
	}
	group.Wait()
	require.Equal(t, make([]error, 3), failures)
	require.Equal(t, "(3000,1)", s.value("SELECT (count(*), count(DISTINCT name)) FROM "+table.SQL()))

	var locks string
	source := adaptertest.Interrupt(workertest.Source(t, pairs, numbered(10, "x")), 5, func() error {
		return s.client.QueryRow("SELECT string_agg(mode, '') FROM pg_locks WHERE relation = '" + table.SQL() + "'::regclass").Scan(&locks)
	})
	_, err := table.Execute(t.Context(), source, pipeline.Append)
	require.NoError(t, err)
	require.Contains(t, locks, "RowExclusiveLock")

	retype := adaptertest.AfterPlan(func() { s.exec("ALTER TABLE " + table.SQL() + " ALTER id TYPE real") })
	require.True(t, worker.HasCode(table.Try(pipeline.Append, pairs, rows{{"1", "a"}}, retype), worker.CodeTargetChanged))
}

func TestACascadeIntoRowsThatTheLoginCannotSee(t *testing.T) {
	const filled = keyed + referredTo + "INSERT INTO @ VALUES (1, 'a'); INSERT INTO @_child VALUES (1); GRANT ALL ON @ TO #; "
	s := newServer(t)
	for hiding, want := range map[string]string{
		"": `GRANT SELECT ("id") ON`,
		"GRANT SELECT ON @_child TO #; ALTER TABLE @_child ENABLE ROW LEVEL SECURITY": "that this user cannot see",
	} {
		table := s.granted(filled + hiding)
		table.Load(pipeline.Replace, pairs, rows{{"1", "b"}})
		require.ErrorContains(t, table.Try(pipeline.Replace, pairs, rows{{"2", "b"}}), want)
		require.Equal(t, "(1)", s.rows(table.Name.Name+"_child"))
	}
}

func TestALoginThatCannotCountWhatATriggerLeft(t *testing.T) {
	// A table is read only when its triggers leave a doubt.
	table := newServer(t).granted(keyed + trigger("TRIGGER t AFTER INSERT ON @", "RETURN NULL") + "GRANT INSERT ON @ TO #; " + dropping)
	table.Load(pipeline.Append, pairs, rows{{"1", "a"}})
	require.ErrorContains(t, table.Try(pipeline.Append, pairs, rows{{"2", "dropped"}}), "have SELECT on the whole table granted")
}
