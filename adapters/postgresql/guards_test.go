package postgresql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vqload/vqload/adapters/oracle"
	"github.com/vqload/vqload/adapters/postgresql"
	"github.com/vqload/vqload/adapters/sqlserver"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/test/testhome"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

const dropping = `CREATE OR REPLACE FUNCTION dropping() RETURNS trigger LANGUAGE plpgsql AS
	$$BEGIN RETURN CASE WHEN new.name <> 'dropped' THEN new END; END$$;
	CREATE TRIGGER dropping BEFORE INSERT OR UPDATE ON @ FOR EACH ROW EXECUTE FUNCTION dropping()`

func TestEveryWayToDropARowFailsAnUpsert(t *testing.T) {
	const plain = "CREATE TABLE @ (id int, name text); "
	for name, definition := range map[string]string{
		"trigger": plain + dropping,
		"rules": plain + `CREATE RULE i AS ON INSERT TO @ WHERE new.name = 'dropped' DO INSTEAD NOTHING;
			CREATE RULE u AS ON UPDATE TO @ WHERE new.name = 'dropped' DO INSTEAD NOTHING`,
		"partition": "CREATE TABLE @ (id int, name text) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF @ DEFAULT; " +
			strings.ReplaceAll(dropping, "@", "part"),
		"view": "CREATE TABLE behind (id int, name text); CREATE VIEW @ AS TABLE behind; " + strings.ReplaceAll(dropping, "@", "behind"),
	} {
		t.Run(name, func(t *testing.T) {
			s, key := newServer(t), adaptertest.Key("id")
			// The second update of key 1 must not make up for a row that is dropped.
			table := s.table(definition + "; INSERT INTO @ VALUES (1, 'a'), (1, 'a'), (2, 'b')")
			require.ErrorContains(t, table.Try(pipeline.Upsert, pairs, rows{{"1", "x"}, {"3", "dropped"}}, key), "the key (3)")
			require.ErrorContains(t, table.Try(pipeline.Upsert, pairs, rows{{"1", "x"}, {"2", "dropped"}}, key), "the key (2)")
			table.Load(pipeline.Upsert, pairs, rows{{"1", "x"}, {"3", "c"}}, key)
			require.Equal(t, "(1,x) (1,x) (2,b) (3,c)", s.rows(table.SQL()))
		})
	}
}

func TestARuleThatSendsRowsElsewhere(t *testing.T) {
	s := newServer(t)
	table := s.table(`CREATE TABLE @ (id int PRIMARY KEY, name text); CREATE TABLE elsewhere (LIKE @);
		CREATE RULE r AS ON INSERT TO @ DO INSTEAD INSERT INTO elsewhere VALUES (new.id, new.name)`)
	require.ErrorContains(t, table.Try(pipeline.Upsert, pairs, rows{{"1", "a"}}), "the key (1)")
	_, err := table.Execute(t.Context(), s.source("SELECT 2 AS id, 'b'::text AS name"), pipeline.Append)
	require.NoError(t, err)
	require.Equal(t, "(2,b) NULL", s.rows(table.SQL())+" "+s.rows("elsewhere"))
}

func TestATriggerMaySkipAnUpdateThatChangesNothing(t *testing.T) {
	s := newServer(t)
	table := s.table(`CREATE TABLE @ (id int PRIMARY KEY, name text); INSERT INTO @ VALUES (1, 'a'), (2, NULL);
		CREATE TRIGGER same BEFORE UPDATE ON @ FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()`)
	table.Load(pipeline.Upsert, pairs, rows{{"1", "a"}, {"2", null}, {"3", "c"}})
	table.Load(pipeline.Upsert, "id int", rows{{"1"}, {"4"}})
	require.Equal(t, "(1,a) (2,) (3,c) (4,)", s.rows(table.SQL()))
}

func TestATriggerOrKeyThatComesAfterThePlan(t *testing.T) {
	s := newServer(t)
	for mode, change := range map[pipeline.Mode]string{
		pipeline.Upsert:  dropping,
		pipeline.Replace: "CREATE TABLE child (id int REFERENCES @ ON DELETE CASCADE); INSERT INTO child VALUES (1)",
	} {
		table := s.table("CREATE TABLE @ (id int PRIMARY KEY, name text, boss int REFERENCES @); INSERT INTO @ VALUES (1, 'a')")
		meanwhile := adaptertest.AfterPlan(func() { s.exec(strings.ReplaceAll(change, "@", table.SQL())) })
		err := table.Try(mode, pairs, rows{{"2", "dropped"}}, meanwhile)
		require.True(t, worker.HasCode(err, worker.CodeTargetChanged), err)
	}
	require.Equal(t, "(1)", s.rows("child"))
}

// TestAReplaceUnderKeysNeedsNoNestedLoop has the server explain the load's own statements.
func TestAReplaceUnderKeysNeedsNoNestedLoop(t *testing.T) {
	s := newServer(t)
	table := s.table(`CREATE TABLE @ (id int PRIMARY KEY, name text); INSERT INTO @ SELECT generate_series(0, 4999);
		CREATE TABLE child AS SELECT id FROM @; ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES @ ON DELETE CASCADE; ANALYZE @, child`)
	require.ErrorContains(t, table.Try(pipeline.Replace, pairs, numbered(4989, "x")), "which the new rows lack")
	result, err := table.Execute(t.Context(), workertest.Source(t, pairs, nil), pipeline.Replace, adaptertest.Set("dry_run", "true"))
	require.NoError(t, err)
	var plans string
	for _, statement := range result.Statements {
		switch words := strings.Fields(statement); {
		case words[0] == "CREATE", words[0] == "ANALYZE":
			s.exec(statement)
		case words[0] == "COPY":
			s.exec("INSERT INTO " + words[1] + " SELECT generate_series(0, 4988)")
		case strings.Contains(statement, "vqload_") && words[0] != "DROP":
			plans += fmt.Sprintf("%s", s.Query(t, "EXPLAIN "+statement))
		}
	}
	require.Contains(t, plans, "child")
	require.NotContains(t, plans, "Nested Loop")
}

func TestAReplaceByKeyCountsAllOldRows(t *testing.T) {
	table := newServer(t).table(`CREATE TABLE @ (id int PRIMARY KEY, name text); INSERT INTO @ VALUES (1), (2), (3);
		CREATE TABLE child (id int REFERENCES @ ON DELETE CASCADE); INSERT INTO child VALUES (1), (NULL)`)
	result, err := table.Execute(t.Context(), workertest.Source(t, pairs, rows{{"1", "a"}, {"4", "d"}}), pipeline.Replace)
	require.NoError(t, err)
	require.EqualValues(t, 3, *result.Removed)
}

func TestATableThatIsPartlyHidden(t *testing.T) {
	s, user := newServer(t), engines.UniqueName("u")
	s.exec("CREATE ROLE " + user + " LOGIN PASSWORD 'dummy'; GRANT USAGE ON SCHEMA " + s.Config.Driver["currentSchema"] + " TO " + user)
	t.Cleanup(func() { s.exec("DROP OWNED BY " + user + "; DROP ROLE " + user) })
	limited := s.with(func(c *adapters.Config) { c.User, c.Password = user, "dummy" })
	read := func(from adapters.Relation, visibleOnly string) (rows, error) {
		settings := workertest.Settings(t, "postgresql", map[string]string{"visible_only": visibleOnly})
		source, err := limited.db.Read(t.Context(), from, settings)
		if err != nil {
			return nil, err
		}
		return workertest.Read(t.Context(), source)
	}
	const create = "CREATE TABLE @ (id int, name text); INSERT INTO @ VALUES (1, 'a'), (2, 'b'); "
	policed := s.table(create + "ALTER TABLE @ ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON @ USING (id <> 2); GRANT ALL ON @ TO " + user)
	granted := s.table(create + "GRANT SELECT (id) ON @ TO " + user)
	for table, want := range map[*adaptertest.Table]rows{policed: {{"1", "a"}}, granted: {{"1"}, {"2"}}} {
		_, err := read(adapters.Relation{Table: table.Name, Whole: true}, "false")
		require.ErrorContains(t, err, "--visible-only")
		got, err := read(adapters.Relation{Table: table.Name, Whole: true}, "true")
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	got, err := read(adapters.Relation{Table: policed.Name}, "false")
	require.NoError(t, err)
	require.Equal(t, rows{{"1", "a"}}, got, "a base view honours the policy")

	theirs := limited.table("")
	theirs.Name = policed.Name
	require.ErrorContains(t, theirs.Try(pipeline.Replace, pairs, rows{{"3", "c"}}), "--visible-only")
	theirs.Load(pipeline.Replace, pairs, rows{{"3", "c"}}, visibleOnly)
	require.Equal(t, "(2,b) (3,c)", s.rows(policed.SQL()))
}

func TestARefreshKeepsIndexesAndGrants(t *testing.T) {
	s := newServer(t)
	table := s.table(`CREATE TABLE @ (id int PRIMARY KEY, name text NOT NULL, gone int, own int GENERATED ALWAYS AS (7) STORED);
		CREATE INDEX ON @ (name); GRANT SELECT ON @ TO PUBLIC; INSERT INTO @ VALUES (1, 'a')`)
	facts := "SELECT (oid, relacl, (SELECT count(*) FROM pg_index WHERE indrelid = c.oid)) FROM pg_class c WHERE oid = '" +
		table.SQL() + "'::regclass"
	before := s.value(facts)
	require.Error(t, table.Try(pipeline.Refresh, "id long, name int, fresh text", rows{{"1", "2", "x"}, {"1", "2", "y"}}))
	require.Equal(t, "(1,a,,7)", s.rows(table.SQL()))
	table.Load(pipeline.Refresh, "id long, name int, fresh text", rows{{"5000000000", "2", "x"}})
	require.Equal(t, "(5000000000,2,7,x)", s.rows(table.SQL()))
	require.Equal(t, "integer", s.value("SELECT pg_typeof(name) FROM "+table.SQL()))
	require.Equal(t, before, s.value(facts))

	s.exec("CREATE TABLE child (id bigint REFERENCES " + table.SQL() + "); INSERT INTO child VALUES (5000000000)")
	table.Load(pipeline.Refresh, "id long, name long", rows{{"5000000000", "3"}})
	require.Equal(t, "(5000000000,3,7)", s.rows(table.SQL()))
}

func TestPropertiesOfOtherDatabasesAreRefused(t *testing.T) {
	table := newServer(t).table("")
	known := adapters.ForProperties([]adapters.Adapter{postgresql.Adapter(), sqlserver.Adapter(), oracle.Adapter()})
	store := properties.NewStore(testhome.State(t, t.TempDir()).Properties(), known)
	load := func(key, value string) (err error) {
		plan := workertest.Plan(t, workertest.Source(t, pairs, nil), table.DB.Table(table.Name), pipeline.Create, "", nil)
		plan.Request.Settings, err = store.Resolve(properties.Scope{Adapter: "postgresql", Statement: map[string]string{key: value}})
		require.NoError(t, err)
		_, err = pipeline.Execute(t.Context(), plan)
		return err
	}
	for key, value := range map[string]string{"keep_nulls": "false", "check_constraints": "false", "empty_as_null": "true"} {
		require.ErrorContains(t, load(key, value), "not postgresql")
	}
	require.NoError(t, load("keep_nulls", "true"))
}
