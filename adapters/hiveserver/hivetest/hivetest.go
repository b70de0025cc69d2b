// Package hivetest reads a HiveServer2 for tests, through gohive's own cursor.
package hivetest

import (
	"context"
	"testing"
	"time"

	"github.com/beltran/gohive"
	"github.com/stretchr/testify/require"
)

// Client runs each statement in a session of its own.
type Client struct {
	Host         string
	Port         int
	User, Schema string
	// Settings configure the session.
	Settings map[string]string
}

// Query returns the rows of a statement, which must succeed.
func (c *Client) Query(t testing.TB, statement string) (rows [][]any) {
	t.Helper()
	config, ctx := gohive.NewConnectConfiguration(), context.WithoutCancel(t.Context())
	config.Username, config.PollIntervalInMillis = c.User, 1
	// Spark's older classes for dates shift those before 1583.
	config.HiveConfiguration = map[string]string{"use:database": c.Schema, "set:hiveconf:spark.sql.datetime.java8API.enabled": "true"}
	for name, value := range c.Settings {
		config.HiveConfiguration["set:hiveconf:"+name] = value
	}
	// Spark at times never answers a request to close a session.
	config.SocketTimeout = time.Minute
	conn, err := gohive.Connect(c.Host, c.Port, "NONE", config)
	require.NoError(t, err)
	defer conn.Close()
	cursor := conn.Cursor()
	defer cursor.Close()
	cursor.Exec(ctx, statement)
	require.NoError(t, cursor.Err, statement)
	columns := cursor.Description()
	for len(columns) > 0 && cursor.HasMore(ctx) {
		named, row := cursor.RowMap(ctx), make([]any, len(columns))
		require.NoError(t, cursor.Err, statement)
		for i, column := range columns {
			row[i] = named[column[0]]
		}
		rows = append(rows, row)
	}
	return rows
}

// UseNew makes a database for as long as the test lasts, and turns to it.
func (c *Client) UseNew(t testing.TB, schema string) {
	t.Helper()
	outside := *c
	outside.Schema = "default"
	outside.Query(t, "CREATE DATABASE "+schema)
	t.Cleanup(func() { outside.Query(t, "DROP DATABASE "+schema+" CASCADE") })
	c.Schema = schema
}
