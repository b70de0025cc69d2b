package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/load"
)

// site is a database that can run SQL.
type site struct {
	load.Connection
	*dialect
	database adapters.Database
}

// table is where a site keeps a relation's rows.
type table struct {
	site *site
	// name is that of a user's table, without its schema.
	name string
	// from is SQL that can follow FROM.
	from string
	// columns has the stored form of each column.
	columns map[*attribute]column.Column
}

// plainTable is a table that holds a relation's columns in their own types.
func plainTable(at *site, name adapters.TableName, r *relation, nameOf naming) *table {
	t := &table{site: at, from: name.SQL(at.database), columns: map[*attribute]column.Column{}}
	for _, c := range r.columns {
		t.columns[c] = column.Column{Name: nameOf(c), Type: c.Type}
	}
	return t
}

// placement knows which database holds which part of a query, and what each can run.
type placement struct {
	runtime *load.Runtime
	sites   map[adapters.Database]*site
	// tables has the relations whose rows a database holds by now.
	tables map[*relation]*table
}

// siteOf returns the same site for all data sources that reach one database alike.
func (p *placement) siteOf(ctx context.Context, c load.Connection) (*site, error) {
	adapter, err := p.runtime.AdapterOf(c)
	if err != nil {
		return nil, err
	}
	database, err := p.runtime.Connect(ctx, c)
	if err != nil {
		return nil, err
	}
	if p.sites[database] == nil {
		p.sites[database] = &site{c, &dialect{database, adapter.QueryDialect()}, database}
	}
	return p.sites[database], nil
}

func (p *placement) embeddedSite(ctx context.Context) (*site, error) {
	return p.siteOf(ctx, p.runtime.Embedded())
}

// sitesOf returns the sites of what r reads. An input in no database adds nil.
func (p *placement) sitesOf(r *relation) (all []*site) {
	switch {
	case p.tables[r] != nil:
		return []*site{p.tables[r].site}
	case r.input != nil:
		return []*site{nil}
	}
	for _, child := range r.children() {
		for _, at := range p.sitesOf(child) {
			if !slices.Contains(all, at) {
				all = append(all, at)
			}
		}
	}
	return all
}

func (p *placement) generatorFor(at *site) *generator {
	return &generator{dialect: at.dialect, tableOf: func(r *relation) *table {
		t := p.tables[r]
		if t == nil || t.site != at {
			return nil
		}
		return t
	}}
}

// whyNot says why a site that holds all that r reads cannot run it, or returns nothing
// if it can. The test is to generate the SQL, so the two cannot disagree.
func (p *placement) whyNot(r *relation, at *site) string {
	g := p.generatorFor(at)
	g.statement(r, (*attribute).alias)
	return g.unsupported
}

// whyNotAfterMoves is whyNot for when all that r reads has been moved to the site.
func (p *placement) whyNotAfterMoves(r *relation, at *site) string {
	g := p.generatorFor(at)
	present := g.tableOf
	g.tableOf = func(part *relation) *table {
		if part == r || !p.movesWhole(part, at) {
			return present(part)
		}
		return plainTable(at, adapters.TableName{Name: "moved"}, part, (*attribute).alias)
	}
	g.statement(r, (*attribute).alias)
	return g.unsupported
}

// runsIn reports whether a site can run r with nothing moved.
func (p *placement) runsIn(r *relation, at *site) bool {
	isElsewhere := func(other *site) bool { return other != at }
	return at != nil && !slices.ContainsFunc(p.sitesOf(r), isElsewhere) && p.whyNot(r, at) == ""
}

// movesWhole reports whether r is brought to a site as one table.
func (p *placement) movesWhole(r *relation, to *site) bool {
	if r.input != nil || p.tables[r] != nil {
		return !p.runsIn(r, to)
	}
	sites := p.sitesOf(r)
	// A cross product is smaller before it is computed than after.
	return len(sites) == 1 && sites[0] != to && !r.correlated() && p.runsIn(r, sites[0]) && !r.isCrossProduct()
}

// chooseSite chooses where r runs: where its rows are, else in the engine for what
// spans data sources, else in the embedded database.
func (x *execution) chooseSite(ctx context.Context, r *relation) (*site, error) {
	sites := x.sitesOf(r)
	switch {
	case len(sites) == 1 && sites[0] != nil:
		reason := x.whyNot(r, sites[0])
		if reason == "" {
			return sites[0], nil
		}
		x.note("data source %s does not run all of it, because of %s", sites[0].Name, reason)
	case len(sites) > 1 || len(sites) == 1 && len(r.leaves()) > 1:
		engine, err := x.engineFor(ctx, r)
		if engine != nil || err != nil {
			return engine, err
		}
	}
	return x.embeddedSite(ctx)
}

// engineFor returns the engine, if there is one and it can run r.
func (x *execution) engineFor(ctx context.Context, r *relation) (*site, error) {
	connection, err := x.Engine(ctx)
	if connection == nil || err != nil {
		return nil, err
	}
	engine, err := x.siteOf(ctx, *connection)
	if err != nil {
		return nil, err
	}
	if engine.Role != adapters.RoleEngine && !engine.isEmbedded() {
		return nil, fmt.Errorf("%s names data source %s, which is not %s", properties.QueryEngine.Key, engine.Name, properties.QueryEngines)
	}
	reason := x.whyNotAfterMoves(r, engine)
	if reason == "" {
		return engine, nil
	}
	notice := fmt.Sprintf("the query runs in embedded, since data source %s would not give the same answer for %s", engine.Name, reason)
	x.steps = append(x.steps, notice)
	if !x.explaining {
		x.Notice(notice)
	}
	return nil, nil
}
