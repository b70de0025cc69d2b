package postgresql_test

import (
	"database/sql"
	"io"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

var visibleOnly = adaptertest.Set("visible_only", "true")

func numbered(count int, name string) (all rows) {
	for i := range count {
		all = append(all, []string{strconv.Itoa(i), name})
	}
	return all
}

func TestReplaceKeepsIndexesGrantsAndViews(t *testing.T) {
	s := newServer(t)
	table := s.table(`CREATE TABLE @ (id int PRIMARY KEY CHECK (id > 0), name text); CREATE INDEX by_name ON @ (name);
		GRANT SELECT ON @ TO PUBLIC; CREATE VIEW shown AS SELECT * FROM @`)
	facts := "SELECT (oid, relacl, (SELECT count(*) FROM pg_index WHERE indrelid = c.oid), relchecks) FROM pg_class c WHERE oid = '" + table.SQL() + "'::regclass"
	before := s.value(facts)
	table.Load(pipeline.Replace, pairs, rows{{"1", "a"}})
	table.Load(pipeline.Recreate, pairs, rows{{"1", "b"}})
	require.Equal(t, before, s.value(facts))
	require.ErrorContains(t, table.Try(pipeline.Replace, pairs, rows{{"2", "c"}, {"2", "d"}}), "(id)=(2) already exists; remove the repeated keys")
	require.ErrorContains(t, table.Try(pipeline.Recreate, "id long", rows{{"2"}}), "while shown depends on it")
	require.Equal(t, "(1,b)", s.rows("shown"))
}

func TestReadersNeverSeeAReplaceHalfDone(t *testing.T) {
	s := newServer(t)
	table := s.table("CREATE TABLE @ (id int, name text); INSERT INTO @ VALUES (1, 'old')")
	oldSnapshot := func(load func()) (count int) {
		tx, err := s.client.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		require.NoError(t, err)
		require.NoError(t, tx.QueryRow("SELECT 1").Scan(&count))
		load()
		require.NoError(t, tx.QueryRow("SELECT count(*) FROM "+table.SQL()).Scan(&count))
		require.NoError(t, tx.Commit())
		return count
	}
	var midway string
	source := adaptertest.Interrupt(workertest.Source(t, pairs, numbered(3000, "new")), 2000, func() error {
		return s.client.QueryRow("SELECT string_agg(name, '') FROM " + table.SQL()).Scan(&midway)
	})
	require.Equal(t, 1, oldSnapshot(func() {
		_, err := table.Execute(t.Context(), passing{source}, pipeline.Replace)
		require.NoError(t, err)
	}))
	require.Equal(t, "old", midway)
	require.Equal(t, 5000, oldSnapshot(func() {
		_, err := table.Execute(t.Context(), passing{workertest.Source(t, "id long, other text", numbered(5000, "x"))}, pipeline.Recreate)
		require.NoError(t, err)
	}))
}

func TestConcurrentLoadsTakeTurns(t *testing.T) {
	s := newServer(t).with(func(c *adapters.Config) { c.Driver["options"] = `-c default_transaction_isolation=serializable` })
	for _, mode := range []pipeline.Mode{pipeline.Replace, pipeline.Upsert} {
		table := s.table("CREATE TABLE @ (id int, name text)")
		failures := make([]error, 3)
		var group sync.WaitGroup
		for i := range failures {
			plan := workertest.Plan(t, workertest.Source(t, pairs, numbered(3000, strconv.Itoa(i))), s.db.Table(table.Name), mode, "", nil)
			plan.Request.Key = []string{"id"}
			group.Go(func() { _, failures[i] = pipeline.Execute(t.Context(), plan) })
		}
		group.Wait()
		require.Equal(t, make([]error, 3), failures)
		require.Equal(t, "(3000,1)", s.value("SELECT (count(*), count(DISTINCT name)) FROM "+table.SQL()), mode)
	}
}

func TestChangesBetweenPlanAndLoad(t *testing.T) {
	s := newServer(t)
	table := s.table("")
	source := adaptertest.Interrupt(workertest.Source(t, pairs, rows{{"1", "a"}}), 1, func() error {
		_, err := s.client.Exec("CREATE TABLE " + table.SQL() + " AS SELECT 7 AS id")
		return err
	})
	_, err := table.Execute(t.Context(), source, pipeline.Create)
	require.ErrorIs(t, err, pipeline.ErrExists)

	// The journal hears of the staged file after the plan, and before the lock.
	retype := adaptertest.Watch(func(pipeline.Trace) error {
		_, err := s.client.Exec("ALTER TABLE " + table.SQL() + " ALTER id TYPE real")
		return err
	})
	err = table.Try(pipeline.Append, "id int", rows{{"1"}}, retype, adaptertest.Set("DFInsertWorker.encoding", "UTF-8"))
	require.ErrorContains(t, err, "changed or dropped during the load")
	require.Equal(t, "(7)", s.rows(table.SQL()))
}

func TestReplaceUnderForeignKeys(t *testing.T) {
	for _, rule := range []string{"NO ACTION", "RESTRICT", "CASCADE", "SET NULL"} {
		t.Run(rule, func(t *testing.T) {
			s := newServer(t)
			table := s.table(`CREATE TABLE @ (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text, level int DEFAULT 7);
				INSERT INTO @ (name, level) VALUES ('a', 1), ('b', 1);
				CREATE TABLE child (parent int REFERENCES @ ON DELETE ` + rule + `); INSERT INTO child VALUES (1)`)
			table.Load(pipeline.Replace, pairs, rows{{"1", "new"}, {"3", "c"}})
			require.ErrorContains(t, table.Try(pipeline.Replace, pairs, rows{{"3", "c"}}), "child")
			require.ErrorContains(t, table.Try(pipeline.Replace, "name text", rows{{"no key"}}), "child")
			require.ErrorContains(t, table.Try(pipeline.Replace, pairs, rows{{"1", "x"}, {"1", "y"}}), "keys that repeat")
			require.Equal(t, "(1,new,7) (3,c,7)", s.rows(table.SQL()))
			require.Equal(t, "(1)", s.rows("child"))
		})
	}
}

func TestReplaceOfATableThatRefersToItself(t *testing.T) {
	s := newServer(t)
	table := s.table("CREATE TABLE @ (id int PRIMARY KEY, boss int REFERENCES @ ON DELETE CASCADE); INSERT INTO @ VALUES (1, NULL), (2, 1)")
	table.Load(pipeline.Replace, "id int, boss int", rows{{"3", "4"}, {"4", null}})
	require.Equal(t, "(3,4) (4,)", s.rows(table.SQL()))
}

func TestIdentityAndGeneratedColumns(t *testing.T) {
	s := newServer(t)
	table := s.table(`CREATE TABLE @ (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text, n serial,
		twice int GENERATED ALWAYS AS (id * 2) STORED)`)
	table.Load(pipeline.Append, pairs, rows{{"10", "a"}})
	table.Load(pipeline.Append, "name text", rows{{"b"}})
	table.Load(pipeline.Upsert, pairs, rows{{"10", "c"}, {"20", "d"}})
	table.Load(pipeline.Append, "name text", rows{{"e"}})
	require.ErrorContains(t, table.Try(pipeline.Append, "twice int", rows{{"2"}}), "--exclude-columns twice")
	require.Equal(t, "(10,c,1,20) (11,b,2,22) (20,d,3,40) (21,e,4,42)", s.rows(table.SQL()))
}

func TestUpsertNeedsNoValueForColumnsThatItKeeps(t *testing.T) {
	s := newServer(t)
	table := s.table("CREATE TABLE @ (id int PRIMARY KEY, name text, kept int NOT NULL); INSERT INTO @ VALUES (1, 'a', 5)")
	table.Load(pipeline.Upsert, pairs, rows{{"1", "b"}})
	require.ErrorContains(t, table.Try(pipeline.Upsert, pairs, rows{{"1", "c"}, {"2", "d"}}), "kept")
	require.Equal(t, "(1,b,5)", s.rows(table.SQL()))
}

func TestVerifyAllowsForRespeltValues(t *testing.T) {
	table := newServer(t).table("CREATE TABLE @ (code char(5), id uuid, doc jsonb)")
	table.Load(pipeline.Append, "code text, id text, doc text",
		rows{{"ab", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", `{"a":1}`}}, adaptertest.Set("verify", "true"))
}

func TestLongNamesAreCutAlikeInEveryLoad(t *testing.T) {
	table, long := newServer(t).table(""), strings.Repeat("ä", 40)
	for _, mode := range []pipeline.Mode{pipeline.Create, pipeline.Upsert} {
		table.Load(mode, long+" int", rows{{"1"}}, adaptertest.Key(long), adaptertest.Set("verify", "true"))
	}
	table.Holds(strings.Repeat("ä", 31)+" int", rows{{"1"}})
}

func TestNativeTypesAreNeverTakenAsSQL(t *testing.T) {
	s := newServer(t)
	s.exec("CREATE TABLE victim ()")
	for _, native := range []string{"text); DROP TABLE victim; --", "text default current_user", "text) , (1", "no_such.type", "integer", `"`} {
		table := s.table("")
		value := "x"
		schema := column.Schema{{Name: "v", Type: column.Type{Kind: column.Text}, Native: "postgresql:" + native}}
		_, err := table.Execute(t.Context(), pipeline.NewValues("values", schema, [][]*string{{&value}}), pipeline.Create)
		require.NoError(t, err, native)
		require.Equal(t, "(text,f)", s.value("SELECT (atttypid::regtype, atthasdef) FROM pg_attribute WHERE attnum = 1 AND attrelid = '"+table.SQL()+"'::regclass"))
	}
	require.Equal(t, "0", s.value("SELECT count(*) FROM victim"))
}

func TestPartitionsViewsAndTriggers(t *testing.T) {
	s := newServer(t)
	table := s.table(`CREATE TABLE @ (id int, name text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF @ FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF @ DEFAULT`)
	table.Load(pipeline.Replace, pairs, rows{{"1", "a"}, {"20", "b"}})
	view := s.table("CREATE VIEW @ AS SELECT * FROM " + table.SQL())
	view.Load(pipeline.Upsert, pairs, rows{{"20", "c"}, {"30", "d"}}, adaptertest.Key("id"))
	require.ErrorContains(t, view.Try(pipeline.Replace, pairs, nil), "is not a table")
	s.exec(`CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER skip BEFORE INSERT ON low FOR EACH ROW EXECUTE FUNCTION skip()`)
	require.ErrorContains(t, table.Try(pipeline.Append, pairs, rows{{"2", "e"}, {"40", "f"}}), "kept 1 of 2 rows, since a trigger")
	s.exec("CREATE TRIGGER keep BEFORE DELETE ON high FOR EACH ROW EXECUTE FUNCTION skip()")
	require.ErrorContains(t, table.Try(pipeline.Replace, pairs, rows{{"20", "twice"}}), "keeps old rows")
	partition := s.table("")
	partition.Name.Name = "low"
	require.ErrorContains(t, partition.Try(pipeline.Recreate, "other int", nil), table.Name.Name+" depends on it")
	require.Equal(t, "(1,a) (20,c) (30,d)", s.rows(table.SQL()))
}

func TestRulesAndForeignTables(t *testing.T) {
	s := newServer(t)
	table := s.table(`CREATE TABLE @ (id int PRIMARY KEY, name text); INSERT INTO @ VALUES (1, 'old');
		CREATE RULE soft AS ON DELETE TO @ DO INSTEAD UPDATE @ SET name = 'gone' WHERE id = old.id`)
	table.Load(pipeline.Upsert, pairs, rows{{"1", "a"}, {"2", "b"}})
	require.ErrorContains(t, table.Try(pipeline.Replace, pairs, rows{{"3", "c"}}), "keeps old rows")
	require.Equal(t, "(1,a) (2,b)", s.rows(table.SQL()))

	wrapper := engines.UniqueName("w")
	foreign := s.table("CREATE FOREIGN DATA WRAPPER " + wrapper + "; CREATE SERVER " + wrapper + " FOREIGN DATA WRAPPER " + wrapper +
		"; CREATE FOREIGN TABLE @ (id int, name text) SERVER " + wrapper)
	t.Cleanup(func() { s.exec("DROP FOREIGN DATA WRAPPER " + wrapper + " CASCADE") })
	require.ErrorContains(t, foreign.Try(pipeline.Append, pairs, nil), "is not a table")
}

func TestAnUpsertComparesKeysByTheTablesCollation(t *testing.T) {
	s := newServer(t)
	s.exec(`CREATE COLLATION "Own Order" FROM "C"`)
	table := s.table(`CREATE TABLE @ (name text COLLATE "Own Order" PRIMARY KEY, code name, id int)`)
	result, err := table.Execute(t.Context(), workertest.Source(t, "name text, code text", rows{{"a", "b"}}), pipeline.Upsert)
	require.NoError(t, err)
	require.Contains(t, strings.Join(result.Statements, ""), `."Own Order" NOT NULL`)
}

func TestAUserWithFewRights(t *testing.T) {
	s := newServer(t)
	user := engines.UniqueName("u")
	table := s.table(`CREATE ROLE ` + user + ` LOGIN PASSWORD 'a''b\ c' CONNECTION LIMIT 1; CREATE TABLE @ (id int, name text);
		ALTER TABLE @ ENABLE ROW LEVEL SECURITY; CREATE POLICY positive ON @ USING (id >= 0); GRANT ALL ON @ TO ` + user)
	t.Cleanup(func() { s.exec("DROP OWNED BY " + user + "; DROP ROLE " + user) })
	s.exec("GRANT USAGE ON SCHEMA " + s.Config.Driver["currentSchema"] + " TO " + user)
	limited := s.with(func(c *adapters.Config) { c.User, c.Password = user, `a'b\ c` })
	require.NotEqual(t, s.db.Place(), limited.db.Place())
	theirs := limited.table("")
	require.ErrorContains(t, theirs.Try(pipeline.Create, pairs, nil), "CREATE on the schema")
	theirs.Name = table.Name
	theirs.Load(pipeline.Append, pairs, rows{{"1", "a"}})
	theirs.Load(pipeline.Upsert, pairs, rows{{"1", "b"}, {"2", "c"}}, adaptertest.Key("id"))
	require.Equal(t, "(1,b) (2,c)", s.rows(table.SQL()))

	s.exec(strings.ReplaceAll(`CREATE POLICY lasting ON @ AS RESTRICTIVE FOR DELETE USING (id <> 1); CREATE POLICY fixed ON @ AS RESTRICTIVE FOR UPDATE USING (id <> 1);
		ALTER TABLE @ ADD n int GENERATED BY DEFAULT AS IDENTITY`, "@", table.SQL()))
	require.ErrorContains(t, theirs.Try(pipeline.Replace, pairs, rows{{"1", "twice"}}, visibleOnly), "keeps old rows")
	require.ErrorContains(t, theirs.Try(pipeline.Upsert, pairs, rows{{"1", "lost"}}, adaptertest.Key("id")), "policy")
	var notices []string
	theirs.Load(pipeline.Append, "id int, n int", rows{{"3", "9"}}, func(plan *pipeline.Plan, _ map[string]string) {
		plan.Notify = func(notice string) { notices = append(notices, notice) }
	})
	require.Contains(t, strings.Join(notices, ""), "may not move the sequence")
	require.Equal(t, "(1,b,1) (2,c,2) (3,,9)", s.rows(table.SQL()))

	s.exec("GRANT CREATE ON SCHEMA " + s.Config.Driver["currentSchema"] + " TO " + user)
	result, err := limited.table("").Execute(t.Context(), passing{workertest.Source(t, pairs, numbered(3000, "x"))}, pipeline.Create, adaptertest.Set("concurrency", "3"))
	require.NoError(t, err)
	require.EqualValues(t, 3000, result.Written)
}

func TestTheTargetLeavesTheSourceItsConnection(t *testing.T) {
	s := newServer(t)
	user := engines.UniqueName("u")
	table := s.table("CREATE ROLE " + user + " LOGIN PASSWORD 'secret' CONNECTION LIMIT 2; CREATE TABLE @ (id int, name text); GRANT SELECT ON @ TO " + user + fill)
	t.Cleanup(func() { s.exec("DROP OWNED BY " + user + "; DROP ROLE " + user) })
	s.exec("GRANT ALL ON SCHEMA " + s.Config.Driver["currentSchema"] + " TO " + user)
	limited := s.with(func(c *adapters.Config) { c.User, c.Password = user, "secret" })
	copied := limited.table("")
	_, err := copied.Execute(t.Context(), passing{limited.source("TABLE " + table.SQL())}, pipeline.Create, adaptertest.Set("concurrency", "4"))
	require.NoError(t, err)
	require.Equal(t, s.rows(table.SQL()), s.rows(copied.SQL()))
}

func TestAFailureAtCommitIsNotPublished(t *testing.T) {
	s := newServer(t)
	table := s.table("CREATE TABLE @ (id int UNIQUE DEFERRABLE INITIALLY DEFERRED, name text)")
	err := table.Try(pipeline.Append, pairs, rows{{"1", "a"}, {"1", "b"}})
	require.ErrorContains(t, err, "23505")
	require.NotErrorIs(t, err, pipeline.ErrOutcomeUnknown)
	table.Holds(pairs, nil)
}

func TestRecoverEndsATransactionThatLostItsClient(t *testing.T) {
	s := newServer(t)
	table := s.table("CREATE TABLE @ (id int, name text); INSERT INTO @ VALUES (1, 'old')")
	var outcome pipeline.Outcome
	err := table.Try(pipeline.Replace, pairs, rows{{"2", "new"}}, adaptertest.Watch(func(trace pipeline.Trace) (err error) {
		if trace.Receipt != "" {
			outcome, err = s.db.Table(table.Name).Recover(t.Context(), trace.Receipt)
		}
		return err
	}))
	require.Equal(t, pipeline.NotPublished, outcome)
	require.Error(t, err)
	require.NotErrorIs(t, err, pipeline.ErrOutcomeUnknown)
	table.Holds(pairs, rows{{"1", "old"}})
}

func TestRecoverReadsTheReceiptsOfEarlierReleases(t *testing.T) {
	s := newServer(t)
	// They stored text such as "7431 1798761600.123456".
	committed := s.value("SELECT txid_current() || ' ' || coalesce(extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time())::text, 'new')")
	for receipt, want := range map[string]pipeline.Outcome{
		committed: pipeline.Published, "99999999999 1798761600.123456": pipeline.NotPublished, "nonsense": pipeline.Unknown,
	} {
		outcome, err := s.db.Table(adapters.TableName{Name: "t"}).Recover(t.Context(), receipt)
		require.NoError(t, err)
		require.Equal(t, want, outcome, receipt)
	}
}

func TestRecoverDistrustsNumbersFromBeforeACrash(t *testing.T) {
	s := newServer(t)
	target := s.db.Table(adapters.TableName{Name: "t"})
	for receipt, want := range map[string]pipeline.Outcome{
		s.value("SELECT txid_current()") + " 1.5":             pipeline.Unknown,
		s.value("SELECT txid_current() + 100000000") + " 1.5": pipeline.NotPublished,
	} {
		outcome, err := target.Recover(t.Context(), receipt)
		require.NoError(t, err)
		require.Equal(t, want, outcome)
	}
	require.ErrorContains(t, target.Discard(t.Context(), "orders"), "not a temporary table")
}

func TestADatabaseInLatin1(t *testing.T) {
	postgres := engines.Postgres(t)
	latin := postgres
	latin.Name = engines.UniqueName("db")
	postgres.Query(t, "CREATE DATABASE "+latin.Name+" TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
	t.Cleanup(func() { postgres.Query(t, "DROP DATABASE "+latin.Name+" WITH (FORCE)") })
	table := serverAt(t, latin.URI()).table("")
	table.Load(pipeline.Create, "v text", rows{{"crème"}, {"雪"}}, adaptertest.Set("max_errors", "1"))
	table.Holds("v text", rows{{"crème"}})
}

func TestStagedFilesAreWrittenAsSet(t *testing.T) {
	stages := map[string]func(*testing.T, *server){
		"local": func(t *testing.T, s *server) { s.Stage = t.TempDir() },
		"s3": func(t *testing.T, s *server) {
			s.Stage, s.Hadoop = "s3a://"+engines.MinIO(t).NewBucket(t)+"/stage", engines.MinIO(t).Hadoop()
		},
		"hdfs": func(t *testing.T, s *server) { s.Stage = engines.HDFS(t).NewFolder(t) },
	}
	for name, stage := range stages {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			stage(t, s)
			s.Settings = map[string]string{
				"DFInsertWorker.encoding": "ISO-8859-1", "DFInsertWorker.fieldSeparator": "|",
				"DFInsertWorker.quoteCharacter": "'", "DFInsertWorker.postgresql.rowSeparator": `\r\n`,
			}
			var staged []byte
			peek := func(plan *pipeline.Plan, _ map[string]string) {
				plan.Journal = adaptertest.Journal(func(trace pipeline.Trace) error {
					if trace.Receipt == "" {
						return nil
					}
					folder := plan.Request.Folder
					in, err := folder.Store.Open(t.Context(), folder.Join("part-00000-"+trace.Tag+".dat").Path)
					if err == nil {
						defer in.Close()
						staged, err = io.ReadAll(in)
					}
					return err
				})
			}
			table, loaded := s.table(""), rows{{"1", "crème|'"}, {"2", ""}, {"3", null}, {"4", "a\nb"}}
			table.Load(pipeline.Create, pairs, loaded, peek)
			require.Equal(t, "1|'cr\xe8me|'''\r\n2|''\r\n3|\r\n4|'a\nb'\r\n", string(staged))
			table.Holds(pairs, loaded)
		})
	}
}

func TestTheEndMarkerIsData(t *testing.T) {
	table, loaded := newServer(t).table(""), rows{{"before"}, {`\.`}, {null}, {"x\n\\.\ny"}, {"after"}}
	table.Load(pipeline.Create, "v text", loaded, adaptertest.Set("DFInsertWorker.encoding", "UTF-8"))
	table.Holds("v text", loaded)
}

func TestSeparatorsThatCopyCannotTake(t *testing.T) {
	s := newServer(t)
	for _, c := range [][2]string{{"fieldSeparator", "||"}, {"fieldSeparator", "§"}, {"fieldSeparator", `\\`}, {"quoteCharacter", "«"}, {"rowSeparator", `\u001E\n`}} {
		err := s.table("").Try(pipeline.Create, pairs, nil, adaptertest.Set("DFInsertWorker."+c[0], c[1]))
		require.ErrorContains(t, err, "DFInsertWorker.postgresql."+c[0])
	}
}

func TestUpsertByPrimaryKeyTakesTheLastOfRepeatedKeys(t *testing.T) {
	const schema = `id int, "it's $$ 100%" text`
	for _, repeated := range []string{"1", "2"} {
		s := newServer(t)
		table := adaptertest.NewTable(t, s.Subject, s.db)
		table.Load(pipeline.Upsert, schema, workertest.Rows{{"1", "old"}}, adaptertest.Key("id"))
		table.Load(pipeline.Upsert, schema, workertest.Rows{{repeated, "first"}, {"3", "other"}, {repeated, "last"}})
		want := workertest.Rows{{repeated, "last"}, {"3", "other"}}
		if repeated != "1" {
			want = append(want, []string{"1", "old"})
		}
		table.Holds(schema, want)
	}
}

func TestUpsertByEveryKindOfPrimaryKey(t *testing.T) {
	s := newServer(t)
	upsert := func(definition, schema, old, fresh string) {
		t.Helper()
		table := s.table(definition)
		table.Load(pipeline.Upsert, schema, rows{{old, "b"}, {fresh, "c"}})
		table.Load(pipeline.Upsert, schema, rows{{fresh, "d"}, {fresh, "e"}})
		require.Equal(t, "b e", s.value("SELECT string_agg(name, ' ' ORDER BY name) FROM "+table.SQL()), definition)
	}
	upsert("CREATE TABLE @ (found int PRIMARY KEY, name text); INSERT INTO @ VALUES (1, 'a')", "found int, name text", "1", "2")
	upsert("CREATE TABLE @ (id int PRIMARY KEY DEFERRABLE, name text); INSERT INTO @ VALUES (1, 'a')", pairs, "1", "2")
	upsert("CREATE TABLE @ (id int PRIMARY KEY, name text); CREATE TABLE @_heir () INHERITS (@); INSERT INTO @_heir VALUES (1, 'a')", pairs, "1", "2")
	if !s.isBefore(18) {
		table := s.table("CREATE TABLE @ (id int4range, span int4range, name text, PRIMARY KEY (id, span WITHOUT OVERLAPS)); INSERT INTO @ VALUES ('[1,2)', '[1,2)', 'a')")
		table.Load(pipeline.Upsert, "id text, span text, name text", rows{{"[1,2)", "[1,2)", "b"}})
		require.Equal(t, "b", s.value("SELECT name FROM "+table.SQL()))
	}
}
