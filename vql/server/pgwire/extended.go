package pgwire

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vqload/vqload/vql/server/sessions"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// maxNamed bounds a session's prepared statements, and its portals.
const maxNamed = 4096

// prepared is a statement with parameters. Its text may be empty.
type prepared struct {
	statement syntax.Raw
	// types are 0 where the client left them open. Such a value comes as text,
	// and takes the type of what it is compared with.
	types []uint32
	// described are the columns that the client was told of.
	described column.Schema
}

// portal is a statement with values. It runs once.
type portal struct {
	statement syntax.Raw
	formats   []int16
	described column.Schema
}

func (c *connection) close(m *pgproto3.Close) {
	if m.ObjectType == 'S' {
		delete(c.statements, m.Name)
	} else {
		delete(c.portals, m.Name)
	}
	c.send(&pgproto3.CloseComplete{})
}

func (c *connection) parse(parse *pgproto3.Parse) error {
	statements, err := split(parse.Query)
	switch {
	case err != nil:
		return err
	case len(statements) > 1:
		return sessions.Errorf(sessions.BadSyntax, "a prepared statement is one statement")
	case len(c.statements) >= maxNamed:
		return sessions.Errorf(sessions.Crowded, "a session keeps at most %d prepared statements; close some", maxNamed)
	}
	p := &prepared{types: parse.ParameterOIDs}
	if len(statements) == 1 {
		p.statement = statements[0]
	}
	p.types = append(p.types, make([]uint32, max(0, p.statement.Parameters()-len(p.types)))...)
	c.statements[parse.Name] = p
	c.send(&pgproto3.ParseComplete{})
	return nil
}

func (c *connection) preparedNamed(name string) (*prepared, error) {
	if c.statements[name] == nil {
		return nil, sessions.Errorf(sessions.NoSuchPrepared, "there is no prepared statement %q", name)
	}
	return c.statements[name], nil
}

func (c *connection) portalNamed(name string) (*portal, error) {
	if c.portals[name] == nil {
		return nil, sessions.Errorf(sessions.NoSuchPortal,
			"there is no portal %q; one ends with its rows, or when another statement comes between two fetches", name)
	}
	return c.portals[name], nil
}

// formatOf reads a list of formats, in which one stands for all.
func formatOf(formats []int16, at int) int16 {
	if len(formats) == 0 {
		return pgproto3.TextFormat
	}
	return formats[min(at, len(formats)-1)]
}

func (c *connection) bind(bind *pgproto3.Bind) error {
	p, err := c.preparedNamed(bind.PreparedStatement)
	switch {
	case err != nil:
		return err
	case len(bind.Parameters) != len(p.types):
		return sessions.Errorf(sessions.BadMessage, "the statement takes %d parameters, and %d were given",
			len(p.types), len(bind.Parameters))
	case len(c.portals) >= maxNamed:
		return sessions.Errorf(sessions.Crowded, "a session keeps at most %d portals; close some", maxNamed)
	}
	values := make([]syntax.Literal, len(p.types))
	for i, value := range bind.Parameters {
		values[i], err = literalOf(p.types[i], formatOf(bind.ParameterFormatCodes, i), value)
		if err != nil {
			return sessions.Errorf(sessions.BadData, "parameter $%d: %v", i+1, err)
		}
	}
	statement, err := p.statement.Bind(values)
	if err != nil {
		return err
	}
	c.portals[bind.DestinationPortal] = &portal{statement, bind.ResultFormatCodes, p.described}
	c.send(&pgproto3.BindComplete{})
	return nil
}

func (c *connection) describe(ctx context.Context, describe *pgproto3.Describe) error {
	if describe.ObjectType == 'S' {
		return c.describePrepared(ctx, describe.Name)
	}
	p, err := c.portalNamed(describe.Name)
	if err != nil {
		return err
	}
	// Execute nearly always follows, and then the statement is planned only once.
	following, err := c.next(ctx)
	if err != nil {
		return err
	}
	if execute := following.executes(describe.Name); execute != nil {
		return c.executePortal(ctx, &result{extended: true, describes: true, fetch: execute})
	}
	c.putBack = &following
	p.described, err = c.columnsOf(ctx, p.statement)
	if err == nil {
		c.send(rowDescription(p.described, p.formats))
	}
	return err
}

func (c *connection) describePrepared(ctx context.Context, name string) error {
	p, err := c.preparedNamed(name)
	if err != nil {
		return err
	}
	// NULL fits nearly anywhere. LIMIT takes only a number, and a format only text.
	var first error
	for _, open := range []syntax.Literal{{Kind: syntax.Null}, {Kind: syntax.Number, Value: "0"}, {Kind: syntax.String}} {
		values := make([]syntax.Literal, len(p.types))
		for i, oid := range p.types {
			values[i] = sampleOf(oid, open)
		}
		statement, err := p.statement.Bind(values)
		if err == nil {
			p.described, err = c.columnsOf(ctx, statement)
		}
		if err == nil {
			c.send(&pgproto3.ParameterDescription{ParameterOIDs: p.types}, rowDescription(p.described, nil))
			return nil
		}
		if first == nil {
			first = err
		}
		if !slices.Contains(p.types, 0) {
			break
		}
	}
	return first
}

func (c *connection) columnsOf(ctx context.Context, raw syntax.Raw) (column.Schema, error) {
	if raw.Text == "" {
		return nil, nil
	}
	statement, err := c.session.Parse(ctx, raw)
	if err != nil {
		return nil, err
	}
	if show, isShow := statement.(*syntax.Show); isShow {
		return shownColumn(show), nil
	}
	return c.session.Describe(ctx, statement)
}

// executes returns the message if it is an Execute of the portal.
func (m message) executes(portal string) *pgproto3.Execute {
	execute, isExecute := m.body.(*pgproto3.Execute)
	if !isExecute || m.invalid != nil || execute.Portal != portal {
		return nil
	}
	return execute
}

func (c *connection) executePortal(ctx context.Context, r *result) error {
	p, err := c.portalNamed(r.fetch.Portal)
	if err != nil {
		return err
	}
	delete(c.portals, r.fetch.Portal)
	if p.statement.Text != "" {
		return c.execute(ctx, p, r)
	}
	if r.describes {
		c.send(&pgproto3.NoData{})
	}
	c.send(&pgproto3.EmptyQueryResponse{})
	return nil
}
