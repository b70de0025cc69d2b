package server

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker/history"
)

const (
	everyType = "i int, l long, f float, d double, n decimal(9,2), w decimal(38,10), b boolean, t text, x blob, day localdate, at time, ts timestamp, tz timestamptz"
	everyRow  = `i,l,f,d,n,w,b,t,x,day,at,ts,tz
-7,9007199254740993,1.5,-2.25,12.50,-1234567890123456789012.0123456789,true,"é ""q""",\x00ff,1999-12-31,23:59:58.5,2024-02-29 01:02:03.000004,2024-02-29 01:02:03+00:00
,,,,,,,,,,,,
`
)

func (r *rig) loadEveryType() {
	r.succeeds("load", r.file("typed.csv", everyRow), "--schema", everyType)
}

func TestPgxGetsTypedRowsInEveryMode(t *testing.T) {
	r := start(t)
	r.loadEveryType()
	var narrow, wide pgtype.Numeric
	require.NoError(t, narrow.Scan("12.50"))
	require.NoError(t, wide.Scan("-1234567890123456789012.0123456789"))
	want := []any{
		int32(-7), int64(9007199254740993), float32(1.5), -2.25, narrow, wide, true, `é "q"`, []byte{0, 255}, time.Date(1999, 12, 31, 0, 0, 0, 0, time.UTC),
		pgtype.Time{Microseconds: 86398_500_000, Valid: true}, time.Date(2024, 2, 29, 1, 2, 3, 4000, time.UTC), time.Date(2024, 2, 29, 1, 2, 3, 0, time.UTC),
	}
	for _, mode := range []pgx.QueryExecMode{
		pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec, pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
	} {
		rows, _ := r.admin.Query(t.Context(), "SELECT * FROM typed LIMIT $1", mode, 5)
		got, err := pgx.CollectRows(rows, pgx.CollectableRow.Values)
		require.NoError(t, err, mode)
		got[0][12] = got[0][12].(time.Time).UTC()
		require.Equal(t, [][]any{want, make([]any, len(want))}, got, mode)
	}
}

func TestParametersStayValues(t *testing.T) {
	r := start(t)
	r.table("t")
	const name = `'); DROP VIEW t; -- \ $2`
	tag, err := r.admin.Exec(t.Context(), "INSERT INTO t VALUES ($1, $2), ($3, $4)", -1, name, 2, nil)
	require.NoError(t, err)
	require.EqualValues(t, 2, tag.RowsAffected())
	typed := r.admin.PgConn().ExecParams(t.Context(), "INSERT INTO t VALUES ($1, $2)",
		[][]byte{{0, 0, 0, 3}, []byte("binary")}, []uint32{pgtype.Int4OID, pgtype.TextOID}, []int16{1}, nil).Read()
	require.NoError(t, typed.Err)
	require.Equal(t, "-1|"+name+"\n2|\n3|binary", r.exec(r.admin, "SELECT * FROM t"))
	typed = r.admin.PgConn().ExecParams(t.Context(), "INSERT INTO t VALUES ($1, 'a')", [][]byte{[]byte("1, 'x'), (2")}, []uint32{pgtype.Int4OID}, nil, nil).Read()
	require.Error(t, typed.Err)
}

func TestARollbackDoesNotPassForUndoingALoad(t *testing.T) {
	r := start(t)
	r.table("t")
	r.refuses(r.admin, "38000", "BEGIN; INSERT INTO t VALUES (1, 'a'); ROLLBACK")
	r.refuses(r.admin, "22000", "BEGIN; SELECT * FROM t; INSERT INTO t VALUES ('x', 'a')")
	r.exec(r.admin, "ROLLBACK; BEGIN; INSERT INTO t VALUES (2, 'b'); COMMIT; ROLLBACK")
	require.Equal(t, 2, r.count("t"))
}

func TestErrorsHaveCodesAndLeaveTheSessionUsable(t *testing.T) {
	r := start(t)
	r.refuses(r.admin, "0A000", "SELECT pg_catalog.pg_get_userbyid(c.relowner) FROM pg_catalog.pg_class c")
	r.refuses(r.admin, "0A000", "COPY t TO STDOUT")
	r.table("t")
	for vql, code := range map[string]string{
		"SELEC 1": "42601", "SELECT * FROM nothing": "42P01", "CREATE DATABASE admin": "42P07",
		"INSERT INTO t VALUES ('x', 'y')": "22000", "SET client_encoding = 'LATIN1'": "0A000", "CANCEL LOAD nothing": "42P01",
	} {
		r.refuses(r.admin, code, vql)
		rows, _ := r.admin.Query(t.Context(), vql)
		rows.Close()
		requireCode(t, code, rows.Err(), vql)
		require.NoError(t, r.admin.Ping(t.Context()))
	}
	require.Equal(t, "UTC", r.exec(r.admin, "SET extra_float_digits = 3; SET application_name = 'x'; SHOW timezone"))
	_, err := pgx.Connect(t.Context(), strings.Replace(r.URI("admin"), "/admin?", "/nothing?", 1))
	requireCode(t, "3D000", err)
}

func TestPsql(t *testing.T) {
	psql := engines.Postgres(t).Psql
	r := start(t)
	r.loadEveryType()
	o := finish(exec.Command(psql, "-X", "-At", "-v", "VERBOSITY=verbose", r.URI("admin"),
		"-c", "SELECT * FROM typed LIMIT 1", "-c", "INSERT INTO typed SELECT * FROM typed", "-c", "SELECT * FROM nothing"))
	require.Equal(t, `-7|9007199254740993|1.5|-2.25|12.50|-1234567890123456789012.0123456789|t|é "q"|\x00ff|1999-12-31|23:59:58.5|2024-02-29 01:02:03.000004|2024-02-29 01:02:03+00`+
		"\nINSERT 0 2\n", o.out)
	require.Contains(t, o.err, "NOTICE:  00000: Loaded 2 rows into typed")
	require.Contains(t, o.err, "ERROR:  42P01: ")

	r.source("many", manyRows)
	slow := exec.Command(psql, "-X", r.URI("admin"), "-c", "CREATE REMOTE TABLE copied INTO embedded AS SELECT * FROM many"+named("p"))
	require.Contains(t, r.interrupt(slow, "p").err, "cancelled")
}

func named(id string) string {
	return strings.Replace(slowly, ")", fmt.Sprintf(", 'execution_id' = '%s')", id), 1)
}

func TestACancelOrAHangUpRollsBack(t *testing.T) {
	r := start(t)
	r.source("many", manyRows)
	r.table("t")
	for id, stop := range map[string]func(*pgconn.PgConn){
		"request":   func(conn *pgconn.PgConn) { require.NoError(t, conn.CancelRequest(t.Context())) },
		"statement": func(*pgconn.PgConn) { r.exec(r.admin, "CANCEL LOAD 'statement'") },
		"hang-up":   func(conn *pgconn.PgConn) { require.NoError(t, conn.Conn().Close()) },
	} {
		conn, failed := r.Connect("admin"), make(chan error)
		go func() {
			_, err := try(conn, "INSERT INTO t SELECT * FROM many"+named(id))
			failed <- err
		}()
		r.await(id, history.Running)
		stop(conn.PgConn())
		if err := <-failed; id != "hang-up" {
			requireCode(t, "57014", err)
			require.NoError(t, conn.Ping(t.Context()))
		}
		r.await(id, history.Cancelled)
	}
	require.Zero(t, r.count("t"))
}

func TestAPortalIsFetchedInParts(t *testing.T) {
	r := start(t)
	r.source("five", 5)
	frontend := r.admin.PgConn().Frontend()
	exchange := func(messages ...pgproto3.FrontendMessage) (kinds string) {
		for _, m := range append(messages, &pgproto3.Sync{}) {
			frontend.Send(m)
		}
		require.NoError(t, frontend.Flush())
		for !strings.HasSuffix(kinds, "Z") {
			m, err := frontend.Receive()
			require.NoError(t, err)
			encoded, _ := m.Encode(nil)
			kinds += strings.Trim(string(encoded[:1]), "N")
		}
		return kinds
	}
	two := &pgproto3.Execute{MaxRows: 2}
	require.Equal(t, "12TDDsZ", exchange(&pgproto3.Parse{Query: "SELECT * FROM five"}, &pgproto3.Bind{}, &pgproto3.Describe{ObjectType: 'P'}, two))
	require.Equal(t, "DDsDCZ", exchange(two, two))
	require.Equal(t, "2DDs3Z", exchange(&pgproto3.Bind{}, two, &pgproto3.Close{ObjectType: 'P'}))
	require.Equal(t, "EZ", exchange(two, &pgproto3.Bind{}))
}

func TestAStrangerToTheProtocolIsToldSo(t *testing.T) {
	r := start(t)
	conn, err := net.Dial("tcp", r.Address)
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
	require.NoError(t, err)
	answer, _ := io.ReadAll(conn)
	require.Contains(t, string(answer), "08P01")
	require.NoError(t, r.admin.Ping(t.Context()))
}
