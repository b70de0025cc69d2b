package pgwire

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/server/sessions"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// converse answers messages until the client leaves.
func (c *connection) converse(ctx context.Context) error {
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	c.listen(ctx, leave)
	// After an error in the extended protocol, all is skipped up to Sync.
	for skipping := false; ; {
		m, err := c.next(ctx)
		switch {
		case err != nil, m.kind == 'X':
			return err
		case m.kind == 'S':
			skipping, err = false, c.ready()
		case skipping:
		case m.kind == 'H':
			err = c.flush()
		case m.kind == 'Q':
			if err := c.query(ctx, m); err != nil {
				c.fail("ERROR", err)
			}
			err = c.ready()
		default:
			if failure := c.extended(ctx, m); failure != nil {
				c.fail("ERROR", failure)
				skipping, err = true, c.flush()
			}
		}
		if err != nil {
			return err
		}
	}
}

func decode(m message, into pgproto3.FrontendMessage) error {
	if err := into.Decode(m.body); err != nil {
		return sessions.Errorf(sessions.BadMessage, "%v", err)
	}
	return nil
}

func split(text string) (statements []syntax.Raw, err error) {
	for statement, err := range syntax.Split("", strings.NewReader(text)) {
		if err != nil {
			return nil, err
		}
		statements = append(statements, statement)
	}
	return statements, nil
}

// query is the simple protocol.
func (c *connection) query(ctx context.Context, m message) error {
	var query pgproto3.Query
	if err := decode(m, &query); err != nil {
		return err
	}
	statements, err := split(query.String)
	if err == nil && len(statements) == 0 {
		c.send(&pgproto3.EmptyQueryResponse{})
	}
	ctx, end := c.begin(ctx)
	defer end()
	for _, statement := range statements {
		if err := c.execute(ctx, &portal{statement: statement}, &result{describes: true}); err != nil {
			return err
		}
	}
	return err
}

// execute runs a portal's statement, and answers all but an error.
func (c *connection) execute(ctx context.Context, p *portal, r *result) error {
	r.ctx, r.connection, r.portal = ctx, c, p
	outcome, err := c.run(ctx, p.statement, r)
	if r.abandoned {
		return nil
	}
	if err != nil {
		return forPostgresOnly(p.statement, err)
	}
	if r.describes && r.extended && r.encoders == nil {
		c.send(&pgproto3.NoData{})
	}
	if outcome.Skipped != "" {
		c.notify(fmt.Sprintf("skipped: this %s has no bearing on loads", outcome.Skipped))
	}
	tag := outcome.Command
	switch {
	case r.encoders != nil, tag == "SELECT":
		tag = fmt.Sprint("SELECT ", outcome.Rows)
	case tag == "INSERT":
		tag = fmt.Sprint("INSERT 0 ", outcome.Rows)
	}
	c.send(&pgproto3.CommandComplete{CommandTag: []byte(tag)})
	return nil
}

// forPostgresOnly rewords the error of a statement that psql wrote for its user.
func forPostgresOnly(raw syntax.Raw, err error) error {
	switch code := sessions.Code(err); {
	case code != sessions.BadSyntax && code != sessions.NotFound:
	case strings.Contains(raw.Text, "pg_catalog."):
		return sessions.Errorf(sessions.Unsupported, `vqload has no pg_catalog, which commands such as \d read; use LIST VIEWS ALL, LIST DATABASES or DESC name`)
	case strings.HasPrefix(strings.ToUpper(raw.Text), "COPY "):
		return sessions.Errorf(sessions.Unsupported, "vqload has no COPY; move rows with vqload load, which takes - for standard input and output")
	}
	return err
}

// housekeeping returns a statement that is about the connection rather than
// for the session, or nil.
func housekeeping(raw syntax.Raw) syntax.Statement {
	if start := strings.ToUpper(raw.Text[:min(3, len(raw.Text))]); start != "SET" && start != "SHO" {
		return nil
	}
	statement, _ := raw.Parse()
	return statement
}

func shownColumn(show *syntax.Show) column.Schema {
	return column.Schema{{Name: strings.ToLower(string(show.Name)), Type: column.Type{Kind: column.Text}}}
}

func (c *connection) run(ctx context.Context, raw syntax.Raw, sink exec.Sink) (exec.Outcome, error) {
	switch s := housekeeping(raw).(type) {
	case *syntax.SetSession:
		values := make([]string, len(s.Values))
		for i, value := range s.Values {
			values[i] = string(value)
		}
		return exec.Outcome{Command: "SET"}, c.setParameter(string(s.Name), strings.Join(values, ","))
	case *syntax.Show:
		columns := shownColumn(s)
		value, err := c.parameter(columns[0].Name)
		if err != nil {
			return exec.Outcome{}, err
		}
		return exec.Outcome{Rows: 1}, errors.Join(sink.Columns(columns), pipeline.Each(ctx, pipeline.NewValues("", columns, [][]*string{{&value}}), sink.Rows))
	}
	return c.session.Execute(ctx, raw, sink)
}
