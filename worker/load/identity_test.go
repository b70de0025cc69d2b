package load_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

func at(uri string) load.Connection { return load.Connection{Config: adapters.Config{URI: uri}} }

// into is a load of one row into a table.
func (w world) into(c load.Connection, table, id, value string) load.Spec {
	name, err := adapters.ParseTableName(table)
	require.NoError(w, err)
	spec := w.appending(id, value)
	spec.Into = load.Destination{Connection: &c, Table: name}
	return spec
}

// copying is a load of a table or a query of a database.
func (w world) copying(from load.Connection, relation adapters.Relation, to load.Connection, table string) load.Spec {
	spec := w.into(to, table, "", "")
	spec.Open = func(ctx context.Context, scope load.Scope) (pipeline.Source, error) {
		return scope.OpenRelation(ctx, from, relation, nil)
	}
	return spec
}

// onWaiting is an observer that is called when its load waits for another.
type onWaiting func()

func (onWaiting) Started(string, *pipeline.Progress) {}

func (call onWaiting) Notice(text string) {
	if strings.HasPrefix(text, "waiting for another load") {
		call()
	}
}

// waits reports whether a load waits for another. It is cancelled if it does.
func (w world) waits(spec load.Spec) bool {
	ctx, cancel := context.WithCancel(w.Context())
	defer cancel()
	spec.Observer = onWaiting(cancel)
	_, err := w.Runtime.Run(ctx, spec)
	if ctx.Err() == nil {
		require.NoError(w, err)
	}
	return ctx.Err() != nil
}

// newMySQLUser may do anything in the server's database.
func newMySQLUser(t *testing.T, server engines.MySQLServer) engines.MySQLServer {
	other := server
	other.User = engines.UniqueName("u")
	server.Query(t, fmt.Sprintf("CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT ALL ON %[3]s.* TO %[1]s",
		other.User, other.Password, other.Name))
	t.Cleanup(func() { server.Query(t, "DROP USER "+other.User) })
	return other
}

func TestAQueryIsDelegatedOnlyToItsOwnLogin(t *testing.T) {
	w, writer := newWorld(t), engines.MySQL(t).NewDatabase(t)
	reader := newMySQLUser(t, writer)
	writer.Query(t, fmt.Sprintf(`CREATE TABLE owned (owner varchar(40), n bigint); INSERT INTO owned VALUES ('%s', 1), ('%s', 2);
		CREATE VIEW mine AS SELECT n FROM owned WHERE owner = SUBSTRING_INDEX(USER(), '@', 1)`, reader.User, writer.User))
	mine := adapters.Relation{Table: adapters.TableName{Name: "mine"}}

	w.load(w.copying(at(reader.URI()), mine, at(writer.URI()), "of_reader"))
	require.Equal(t, "1", writer.Query(t, "SELECT n FROM of_reader"))

	own := w.load(w.copying(at(writer.URI()), mine, at("jdbc:"+writer.URI()), "of_writer"))
	require.Equal(t, "2", writer.Query(t, "SELECT n FROM of_writer"))
	require.Contains(t, strings.Join(own.Statements, "\n"), "`mine`", "one login's query still runs in the database")
}

func TestSpellingsOfOneTableTakeTurnsAndShareReruns(t *testing.T) {
	pg, my := engines.Postgres(t).NewDatabase(t), engines.MySQL(t).NewDatabase(t)
	elsewhere := my.NewDatabase(t)
	pg.Query(t, "CREATE SCHEMA s")
	local := func(uri string) load.Connection { return at(strings.Replace(uri, "127.0.0.1", "LocalHost", 1)) }
	type spelling struct {
		connection load.Connection
		table      string
	}
	home := newWorld(t)
	for name, c := range map[string]struct{ same, others []spelling }{
		"postgresql": {
			same: []spelling{
				{at(pg.URI()), "dst"}, {local(pg.URI()), "public.dst"}, {at(pg.URI() + "&currentSchema=s,public"), "dst"},
				{at(pg.URI()), pg.Name + ".public.dst"},
			},
			others: []spelling{{at(pg.URI()), "s.other"}, {at(pg.URI() + "&currentSchema=s"), "dst"}},
		},
		"mysql": {
			same: []spelling{
				{at(my.URI()), "dst"}, {local(my.URI()), my.Name + ".dst"}, {at(elsewhere.URI()), my.Name + ".dst"},
				{at(newMySQLUser(t, my).URI()), "dst"},
			},
			others: []spelling{{at(elsewhere.URI()), "dst"}},
		},
		"embedded": {same: []spelling{{home.Embedded(), "dst"}, {home.Embedded(), "MAIN.Dst"}, {home.Embedded(), "embedded.main.dst"}}},
	} {
		t.Run(name, func(t *testing.T) {
			w := world{T: t, Runtime: home.Runtime}
			first := c.same[0]
			w.load(w.into(first.connection, first.table, name, "1"))
			resume := w.paused(w.into(first.connection, first.table, "", "2"))
			for _, s := range c.same[1:] {
				require.True(t, w.waits(w.into(s.connection, s.table, "", "3")), s.table)
			}
			require.NoError(t, resume())
			for _, s := range c.same {
				require.True(t, w.load(w.into(s.connection, s.table, name, "1")).Earlier, s.table)
			}
			resume = w.paused(w.into(first.connection, first.table, "", "4"))
			for _, s := range c.others {
				require.False(t, w.waits(w.into(s.connection, s.table, "", "5")), s.table)
			}
			require.NoError(t, resume())
		})
	}
	require.Equal(t, "7", pg.Query(t, "SELECT sum(n) FROM public.dst"))
	require.Equal(t, "7", my.Query(t, "SELECT sum(n) FROM dst"))
}

func TestAHalfDoneSwapIsRepairedOrRefused(t *testing.T) {
	server, schema := engines.Trino(t), engines.UniqueName("plan")
	client, err := sql.Open("trino", server.DSN("hive", schema))
	require.NoError(t, err)
	exec := func(statement string) {
		_, err := client.ExecContext(context.WithoutCancel(t.Context()), statement)
		require.NoError(t, err, statement)
	}
	text := func(query string) (value string) {
		require.NoError(t, client.QueryRowContext(t.Context(), query).Scan(&value))
		return value
	}
	exec("CREATE SCHEMA " + schema)
	t.Cleanup(func() {
		exec("DROP SCHEMA " + schema + " CASCADE")
		require.NoError(t, client.Close())
	})
	as := func(user, uri string) load.Connection {
		return load.Connection{Config: adapters.Config{URI: uri, User: user}, Stage: t.TempDir()}
	}
	ann := as("ann", server.URI("hive", schema))
	bob := as("bob", strings.Replace(server.URI("hive", "default"), "127.0.0.1", "localhost", 1))

	// The released version stored no resolved table, and its tags do not name the table.
	for table, isReleased := range map[string]bool{"new_record": false, "old_record": true} {
		w, name := newWorld(t), adapters.TableName{Catalog: "hive", Schema: schema, Name: table}
		dead := w.load(w.into(ann, table, "dead", "1"))
		swap := lake.Swap{Table: name, Tag: lake.TagFor(name, pipeline.NewTag()), Replaces: true}
		if isReleased {
			swap.Tag, dead.Table, dead.Login = pipeline.NewTag(), nil, adapters.Login{}
		}
		work, aside := lake.Work(name, swap.Tag), lake.Aside(name, swap.Tag)
		exec("CREATE TABLE " + work.Name + " WITH (format = 'PARQUET') AS SELECT BIGINT '20' AS n")
		exec("ALTER TABLE " + table + " RENAME TO " + aside.Name)
		dead.Status, dead.Trace = history.Running, pipeline.Trace{
			Temporaries: []string{aside.String(), work.String()},
			Receipt:     fmt.Sprintf(`{"swap":{"table":{"catalog":"hive","schema":%q,"name":%q},"tag":%q,"replaces":true}}`, schema, table, swap.Tag),
		}
		w.bury(dead)

		spelling := schema + "." + strings.ToUpper(table)
		stranger := newWorld(t)
		_, err = stranger.Runtime.Run(t.Context(), stranger.into(bob, spelling, "", "300"))
		require.True(t, worker.HasCode(err, worker.CodeRefused), err)
		require.ErrorContains(t, err, aside.Name)

		w.load(w.into(bob, spelling, "", "300"))
		require.Equal(t, "320", text("SELECT CAST(sum(n) AS varchar) FROM "+table))
		require.Equal(t, "0", text("SELECT CAST(count(*) AS varchar) FROM information_schema.tables "+
			"WHERE table_schema = '"+schema+"' AND table_name LIKE 'vqload%'"))
		require.True(t, w.load(w.into(ann, table, "dead", "1")).Earlier)
	}
}

func TestAnotherLoginLeavesAnOutcomeThatItCannotSee(t *testing.T) {
	w, owner := newWorld(t), engines.MySQL(t).NewDatabase(t)
	narrow := newMySQLUser(t, owner)
	dead := w.load(w.into(at(owner.URI()), "dst", "dead", "1"))
	// The load died before it renamed its table, which the other login cannot see.
	owner.Query(t, fmt.Sprintf("CREATE TABLE vqload_x_n (n bigint); REVOKE ALL ON %[1]s.* FROM %[2]s; GRANT ALL ON %[1]s.dst TO %[2]s",
		owner.Name, narrow.User))
	dead.Status, dead.Trace = history.Running, pipeline.Trace{Receipt: "rename vqload_x " + owner.Name + ".dst"}
	w.bury(dead)

	w.load(w.into(at(narrow.URI()), "dst", "", "20"))
	require.False(t, w.load(w.into(at(owner.URI()), "dst", "dead", "300")).Earlier)
	require.Equal(t, "321", owner.Query(t, "SELECT sum(n) FROM dst"))
}
