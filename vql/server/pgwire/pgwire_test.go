package pgwire_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/test/servertest"
	"github.com/vqload/vqload/vql/server/pgwire"
	"github.com/vqload/vqload/vql/server/sessions"
)

const (
	typedColumns = `i:int, l:long, f:float, d:double, n:decimal(9,2), w:decimal(38,10), b:boolean, t:text, x:blob,
		day:localdate, at:time, ts:timestamp, tz:timestamptz`
	typedRows = `-7,9007199254740993,1.5,-2.25,12.50,-1234567890123456789012.0123456789,true,"é ""q""",\x00ff,` +
		"1999-12-31,23:59:58.5,2024-02-29 01:02:03.000004,2024-02-29 01:02:03+00:00\n1,,,,,,,,,,,,\n"
)

type port struct {
	address string
	service *sessions.Service
}

func listen(t *testing.T) port {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "typed.csv")
	require.NoError(t, os.WriteFile(file, []byte(typedRows), 0o600))
	service := servertest.New(t, fmt.Sprintf(`CREATE USER ann 'secret' GRANT CONNECT, READ ON admin;
		CREATE DATASOURCE DF f ROUTE LOCAL 'LocalConnection' '%s' COLUMNDELIMITER = ',' HEADER = FALSE;
		CREATE TABLE typed (%s) FROM f`, file, typedColumns))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := &pgwire.Server{Service: service, HandOver: func(conn net.Conn) {
		defer conn.Close()
		_, _ = io.CopyN(conn, conn, int64(len("GET /")))
	}}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		server.Serve(t.Context(), listener)
	}()
	t.Cleanup(func() { <-stopped })
	return port{listener.Addr().String(), service}
}

func (p port) config(t *testing.T) *pgx.ConnConfig {
	config, err := pgx.ParseConfig("postgres://ann:secret@" + p.address + "/admin?sslmode=disable")
	require.NoError(t, err)
	return config
}

func connect(t *testing.T, config *pgx.ConnConfig) *pgx.Conn {
	conn, err := pgx.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func requireCode(t *testing.T, code sessions.SQLState, err error) {
	t.Helper()
	var failure *pgconn.PgError
	require.ErrorAs(t, err, &failure)
	require.EqualValues(t, code, failure.Code, failure.Message)
}

func TestStartup(t *testing.T) {
	p := listen(t)
	t.Run("another protocol", p.testHandOver)
	conn := connect(t, p.config(t))
	require.Equal(t, "UTF8", conn.PgConn().ParameterStatus("client_encoding"))
	require.NoError(t, conn.Ping(t.Context()))

	for name, c := range map[string]struct {
		change func(*pgx.ConnConfig)
		code   sessions.SQLState
		says   string
	}{
		"a bad password":   {func(c *pgx.ConnConfig) { c.Password = "wrong" }, sessions.BadPassword, "password"},
		"another database": {func(c *pgx.ConnConfig) { c.Database = "west" }, sessions.Denied, "GRANT CONNECT"},
		"another encoding": {func(c *pgx.ConnConfig) { c.RuntimeParams["client_encoding"] = "LATIN1" }, sessions.Unsupported, "UTF8"},
		"an older vqload":  {func(c *pgx.ConnConfig) { c.RuntimeParams["vqload.protocol"] = "3" }, sessions.Unsupported, "another version"},
	} {
		config := p.config(t)
		c.change(config)
		_, err := pgx.ConnectConfig(t.Context(), config)
		requireCode(t, c.code, err)
		require.ErrorContains(t, err, c.says, name)
	}
}

func (p port) testHandOver(t *testing.T) {
	conn, err := net.Dial("tcp", p.address)
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "GET /")
	require.NoError(t, err)
	echo, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.Equal(t, "GET /", string(echo))
}

func TestQueries(t *testing.T) {
	p := listen(t)
	conn := connect(t, p.config(t))
	for name, test := range map[string]func(*testing.T, *pgx.Conn){
		"simple": testSimpleQueries, "extended": testExtendedQueries, "types": testEveryTypeInBothFormats,
		"errors": testErrorsLeaveTheSessionUsable, "messages": testSequencesOfMessages,
	} {
		t.Run(name, func(t *testing.T) { test(t, conn) })
	}
	t.Run("cancel", p.testACancelEndsOnlyTheStatement)
}

func testSimpleQueries(t *testing.T, conn *pgx.Conn) {
	const script = "SELECT i FROM typed; SET application_name = 'report'; SHOW application_name"
	results, err := conn.PgConn().Exec(t.Context(), script).ReadAll()
	require.NoError(t, err)
	var got []string
	for _, result := range results {
		got = append(got, fmt.Sprintf("%s %s", result.CommandTag, result.Rows))
	}
	require.Equal(t, []string{"SELECT 2 [[-7] [1]]", "SET []", "SELECT 1 [[report]]"}, got)
}

func testExtendedQueries(t *testing.T, conn *pgx.Conn) {
	described, err := conn.Prepare(t.Context(), "first", "SELECT l FROM typed LIMIT $1")
	require.NoError(t, err)
	require.Len(t, described.ParamOIDs, 1)
	require.EqualValues(t, pgtype.Int8OID, described.Fields[0].DataTypeOID)
	var long int64
	require.NoError(t, conn.QueryRow(t.Context(), "first", 1).Scan(&long))
	require.EqualValues(t, 9007199254740993, long)

	const quoted = `'); -- $2`
	values, types := [][]byte{{0, 0, 1, 0}, []byte(quoted)}, []uint32{pgtype.Int4OID, pgtype.TextOID}
	formats := []int16{pgx.BinaryFormatCode, pgx.TextFormatCode}
	result := conn.PgConn().ExecParams(t.Context(), "SELECT $1 AS a, $2 AS b", values, types, formats, nil).Read()
	require.NoError(t, result.Err)
	require.Equal(t, [][][]byte{{[]byte("256"), []byte(quoted)}}, result.Rows)
}

func testEveryTypeInBothFormats(t *testing.T, conn *pgx.Conn) {
	var narrow, wide pgtype.Numeric
	require.NoError(t, narrow.Scan("12.50"))
	require.NoError(t, wide.Scan("-1234567890123456789012.0123456789"))
	values := []any{
		int32(-7), int64(9007199254740993), float32(1.5), -2.25, narrow, wide, true, `é "q"`, []byte{0, 255},
		time.Date(1999, 12, 31, 0, 0, 0, 0, time.UTC), pgtype.Time{Microseconds: 86398_500_000, Valid: true},
		time.Date(2024, 2, 29, 1, 2, 3, 4000, time.UTC), time.Date(2024, 2, 29, 1, 2, 3, 0, time.UTC),
	}
	nulls := make([]any, len(values))
	nulls[0] = int32(1)
	for _, format := range []int16{pgx.TextFormatCode, pgx.BinaryFormatCode} {
		rows, _ := conn.Query(t.Context(), "SELECT * FROM typed", pgx.QueryResultFormats{format})
		require.Equal(t, format, rows.FieldDescriptions()[12].Format)
		got, err := pgx.CollectRows(rows, pgx.CollectableRow.Values)
		require.NoError(t, err)
		got[0][12] = got[0][12].(time.Time).UTC()
		require.Equal(t, [][]any{values, nulls}, got, "format %d", format)
	}
}

func testErrorsLeaveTheSessionUsable(t *testing.T, conn *pgx.Conn) {
	for vql, code := range map[string]sessions.SQLState{
		"SELEC 1": sessions.BadSyntax, "SELECT * FROM nothing": sessions.NotFound, "CREATE DATABASE d": sessions.Denied,
		"COPY typed TO STDOUT": sessions.Unsupported, "SET timezone = 'CET'": sessions.Unsupported,
	} {
		_, err := conn.PgConn().Exec(t.Context(), vql).ReadAll()
		requireCode(t, code, err)
		requireCode(t, code, conn.PgConn().ExecParams(t.Context(), vql, nil, nil, nil, nil).Read().Err)
		require.NoError(t, conn.Ping(t.Context()))
	}
}

func testSequencesOfMessages(t *testing.T, conn *pgx.Conn) {
	frontend := conn.PgConn().Frontend()
	// exchange returns the type of each answer, up to ReadyForQuery.
	exchange := func(messages ...pgproto3.FrontendMessage) (types string) {
		for _, m := range append(messages, &pgproto3.Sync{}) {
			frontend.Send(m)
		}
		require.NoError(t, frontend.Flush())
		for {
			answer, err := frontend.Receive()
			require.NoError(t, err)
			encoded, err := answer.Encode(nil)
			require.NoError(t, err)
			types += string(encoded[:1])
			if encoded[0] == 'Z' {
				return types
			}
		}
	}
	parse, bind, one := &pgproto3.Parse{Query: "SELECT i FROM typed"}, &pgproto3.Bind{}, &pgproto3.Execute{MaxRows: 1}
	require.Equal(t, "12TDsZ", exchange(parse, bind, &pgproto3.Describe{ObjectType: 'P'}, one), "a portal is suspended")
	require.Equal(t, "DCZ", exchange(&pgproto3.Flush{}, one), "and goes on")
	require.Equal(t, "2DsZ", exchange(bind, one))
	require.Equal(t, "3Z", exchange(&pgproto3.Close{ObjectType: 'P'}), "or is given up")
	require.Equal(t, "EZ", exchange(&pgproto3.Bind{PreparedStatement: "missing"}, parse, bind), "an error skips up to Sync")
	require.Equal(t, "EZ", exchange(&pgproto3.CopyDone{}), "an unknown message")
	require.Equal(t, "12IZ", exchange(&pgproto3.Parse{}, bind, one), "an empty statement")
}

func (p port) testACancelEndsOnlyTheStatement(t *testing.T) {
	servertest.BlockQueries(t, p.service)
	config := p.config(t)
	cancelErr := make(chan error, 1)
	config.OnNotice = func(conn *pgconn.PgConn, _ *pgconn.Notice) { cancelErr <- conn.CancelRequest(t.Context()) }
	conn := connect(t, config)
	_, err := conn.Exec(t.Context(), "SELECT 1")
	requireCode(t, sessions.Cancelled, err)
	require.NoError(t, <-cancelErr)
	_, err = conn.Exec(t.Context(), "HELP")
	require.NoError(t, err)
}
