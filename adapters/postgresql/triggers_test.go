package postgresql_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

const (
	keyed      = "CREATE TABLE @ (id int PRIMARY KEY, name text); "
	referredTo = "CREATE TABLE @_child (id int REFERENCES @ ON DELETE CASCADE); "
)

var writingModes = []pipeline.Mode{pipeline.Append, pipeline.Replace, pipeline.Upsert}

// trigger defines a function with a body, and a trigger such as "TRIGGER t AFTER INSERT ON @ FOR EACH ROW" that runs it.
func trigger(head, body string) string {
	return "CREATE FUNCTION @_f() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN " + body + "; END$$; " +
		"CREATE " + head + " EXECUTE FUNCTION @_f(); "
}

func TestARowThatIsDeletedAfterItsInsertFailsTheLoad(t *testing.T) {
	const purge = "DELETE FROM @ WHERE name = 'b'; RETURN NULL"
	after := trigger("TRIGGER t AFTER INSERT ON @ FOR EACH ROW", purge)
	s := newServer(t)
	for name, definition := range map[string]string{
		"row":       keyed + after,
		"statement": keyed + trigger("TRIGGER t AFTER INSERT ON @", purge),
		"deferred":  keyed + trigger("CONSTRAINT TRIGGER t AFTER INSERT ON @ INITIALLY DEFERRED FOR EACH ROW", purge),
		"referred":  keyed + referredTo + after,
		"partition": "CREATE TABLE @ (id int PRIMARY KEY, name text) PARTITION BY RANGE (id); CREATE TABLE @_p PARTITION OF @ DEFAULT; " +
			trigger("TRIGGER t AFTER INSERT ON @_p FOR EACH ROW", purge),
		"view": strings.ReplaceAll(keyed+after, "@", "@_behind") + "CREATE VIEW @ AS TABLE @_behind; ",
	} {
		table := s.table(definition + "INSERT INTO @ VALUES (9, 'old')")
		for _, mode := range writingModes {
			if name == "view" && mode == pipeline.Replace {
				continue
			}
			err := table.Try(mode, pairs, rows{{"1", "a"}, {"2", "b"}}, func(plan *pipeline.Plan, _ map[string]string) {
				if mode == pipeline.Upsert {
					plan.Request.Key = []string{"id"}
				}
			})
			require.ErrorContains(t, err, "change that trigger", "%s, %s", name, mode)
		}
		_, err := table.Execute(t.Context(), s.source("SELECT 2 AS id, 'b'::text AS name"), pipeline.Append)
		require.ErrorContains(t, err, "kept 0 of 1 row", name)
		table.Load(pipeline.Append, pairs, rows{{"1", "a"}})
		require.Equal(t, "(1,a) (9,old)", s.rows(table.SQL()), name)
	}

	table := s.table(keyed + "CREATE RULE r AS ON INSERT TO @ DO ALSO DELETE FROM @ WHERE name = 'b'")
	_, err := table.Execute(t.Context(), s.source("SELECT 2 AS id, 'b'::text AS name"), pipeline.Append)
	require.ErrorContains(t, err, "kept 0 of 1 row")
}

func TestAnotherWritersRowDoesNotMakeUpForADeletedOne(t *testing.T) {
	s := newServer(t)
	table := s.table(keyed + trigger("TRIGGER t AFTER INSERT ON @ FOR EACH ROW",
		"DELETE FROM @ WHERE id = new.id AND name = 'b'; RETURN NULL") +
		strings.ReplaceAll(trigger("TRIGGER early BEFORE INSERT ON @", "PERFORM txid_current(); RETURN NULL"), "@_f", "@_g"))
	source := adaptertest.Interrupt(workertest.Source(t, pairs, append(numbered(3000, "a"), []string{"5000", "b"})), 2000, func() error {
		_, err := s.client.Exec("INSERT INTO " + table.SQL() + " VALUES (-1, 'theirs')")
		return err
	})
	_, err := table.Execute(t.Context(), source, pipeline.Append)
	require.ErrorContains(t, err, "kept 3000 of")
}

func TestTriggersThatLoseNoNewRow(t *testing.T) {
	const child = "CREATE TABLE @_heir () INHERITS (@); "
	const before, after = "TRIGGER t BEFORE INSERT ON @ FOR EACH ROW", "TRIGGER t AFTER INSERT ON @ FOR EACH ROW"
	s := newServer(t)
	for name, definition := range map[string]string{
		"audit":     "CREATE TABLE @_log (id int); " + trigger(after, "INSERT INTO @_log VALUES (new.id); RETURN NULL"),
		"retention": "INSERT INTO @ VALUES (0, 'old'); " + trigger(after, "DELETE FROM @ WHERE name = 'old'; RETURN NULL"),
		"routing":   child + trigger(before, "INSERT INTO @_heir VALUES (new.*); RETURN NULL"),
		"routing in a subtransaction": child +
			trigger(before, "INSERT INTO @_heir VALUES (new.*); RETURN NULL; EXCEPTION WHEN undefined_table THEN RETURN new"),
	} {
		for _, mode := range writingModes {
			table := s.table(keyed + definition)
			result, err := table.Execute(t.Context(), workertest.Source(t, pairs, rows{{"1", "a"}, {"2", "b"}}), mode)
			require.NoError(t, err, "%s, %s", name, mode)
			require.EqualValues(t, 2, result.Written)
			require.Equal(t, "(1,a) (2,b)", s.rows(table.SQL()), "%s, %s", name, mode)
		}
	}
}

func TestRoutingThatSwallowsARowFailsTheLoad(t *testing.T) {
	s := newServer(t)
	table := s.table(keyed + "CREATE TABLE @_heir (UNIQUE (name)) INHERITS (@); " + trigger("TRIGGER t BEFORE INSERT ON @ FOR EACH ROW",
		"INSERT INTO @_heir VALUES (new.*); RETURN NULL; EXCEPTION WHEN unique_violation THEN RETURN NULL"))
	for _, mode := range writingModes {
		require.ErrorContains(t, table.Try(mode, pairs, rows{{"1", "a"}, {"2", "a"}}), "change that trigger", mode)
	}
	table.Holds(pairs, nil)
}

func TestAReplaceByKeyUnderATriggerThatSkipsUpdates(t *testing.T) {
	s := newServer(t)
	const filled = keyed + referredTo + "INSERT INTO @ VALUES (1, 'a'), (2, 'b'); INSERT INTO @_child VALUES (1); "
	table := s.table(filled + "CREATE TRIGGER same BEFORE UPDATE ON @ FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()")
	result, err := table.Execute(t.Context(), workertest.Source(t, pairs, rows{{"1", "a"}, {"2", "b"}}), pipeline.Replace)
	require.NoError(t, err)
	require.EqualValues(t, 2, *result.Removed)
	require.ErrorContains(t, table.Try(pipeline.Replace, pairs, rows{{"1", "a"}, {"1", "a"}}), "the key (1) of table")
	table.Load(pipeline.Replace, pairs, rows{{"1", "a"}, {"3", "c"}})
	require.Equal(t, "(1,a) (3,c)", s.rows(table.SQL()))

	require.ErrorContains(t, s.table(filled+dropping).Try(pipeline.Replace, pairs, rows{{"1", "dropped"}}), "the key (1)")
}

func TestTheAdviceForASwapOfUniqueValuesWorks(t *testing.T) {
	s := newServer(t)
	for _, mode := range []pipeline.Mode{pipeline.Replace, pipeline.Upsert} {
		table := s.table(keyed + referredTo + "ALTER TABLE @ ADD CONSTRAINT @_u UNIQUE (name); INSERT INTO @ VALUES (1, 'b'), (2, 'a')")
		swapped := rows{{"1", "a"}, {"2", "b"}}
		err := table.Try(mode, pairs, swapped)
		require.ErrorContains(t, err, "make the constraint DEFERRABLE")
		require.NotContains(t, err.Error(), "--mode upsert")
		s.exec(strings.ReplaceAll("ALTER TABLE @ DROP CONSTRAINT @_u, ADD UNIQUE (name) DEFERRABLE", "@", table.Name.Name))
		table.Load(mode, pairs, swapped)
		require.Equal(t, "(1,a) (2,b)", s.rows(table.SQL()))
	}
}

func TestARefreshNamesWhatItChanges(t *testing.T) {
	s := newServer(t)
	table := s.table(`CREATE TABLE @ (id int, a int, b int NOT NULL DEFAULT 0, c int CONSTRAINT once UNIQUE, n serial);
		CREATE UNIQUE INDEX by_b ON @ (id, b); CREATE INDEX by_a ON @ (a)`)
	var notices []string
	listen := func(plan *pipeline.Plan, _ map[string]string) {
		plan.Notify = func(notice string) { notices = append(notices, notice) }
	}
	for range 2 {
		table.Load(pipeline.Refresh, "id int, a long, d text", rows{{"1", "2", "x"}}, listen)
	}
	require.Equal(t, "(1,2,2,x)", s.rows(table.SQL()))
	wanted := []string{"from int to long", "new column d", "loses the column b", "loses the column c", "index by_b", "constraint once"}
	require.Len(t, notices, len(wanted))
	for at, part := range wanted {
		require.Contains(t, notices[at], part)
	}
}
