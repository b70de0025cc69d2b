package cache

import (
	"context"
	"errors"
	"slices"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/worker/load"
)

// keptGraph is all caches and summaries, and what each is built on.
type keptGraph struct {
	Graph
	manager *Manager
	// origins are the tables and files that a node reads with no node between.
	origins map[Node][]catalog.Origin
	// tables are those of the summaries.
	tables map[Node]catalog.Origin
	// beneath has the direct edges, and followed the summaries whose database has been asked for more.
	beneath  map[Node][]Node
	followed map[Node]bool
	// inputs remembers what reading a view comes to.
	inputs map[catalog.Name]inputs
}

type inputs struct {
	nodes   []Node
	origins []catalog.Origin
}

func (m *Manager) keptGraph(ctx context.Context) (*keptGraph, error) {
	g := &keptGraph{manager: m, origins: map[Node][]catalog.Origin{}, tables: map[Node]catalog.Origin{}, inputs: map[catalog.Name]inputs{}}
	views, err := m.Catalog.Kept(ctx)
	if err != nil {
		return nil, err
	}
	var nodes, summaries []Node
	beneath := map[Node][]Node{}
	add := func(n Node, in inputs, failure error) {
		nodes, beneath[n], g.origins[n], err = append(nodes, n), slices.Clone(in.nodes), in.origins, errors.Join(err, failure)
	}
	for _, view := range views {
		if view.Cache.Mode != catalog.CacheOff {
			in, err := g.behindCache(ctx, view)
			add(Node{View: view.Name}, in, err)
		}
		if view.Class == catalog.Summary && !view.TableUnclaimed && (view.Origin != nil || view.Wrapper != nil) {
			n := Node{View: view.Name, Summary: true}
			in, err := g.ofAll(ctx, view.Reads)
			add(n, in, err)
			summaries, g.tables[n] = append(summaries, n), m.OriginOf(ctx, view)
		}
	}
	// A summary is beneath all that reads its table, through whichever view.
	for _, summary := range summaries {
		for _, n := range nodes {
			if slices.ContainsFunc(g.origins[n], func(read catalog.Origin) bool { return m.SharesTable(ctx, read, g.tables[summary]) }) {
				beneath[n] = append(beneath[n], summary)
			}
		}
	}
	g.Graph, g.beneath, g.followed = NewGraph(nodes, beneath), beneath, map[Node]bool{}
	return g, err
}

// reach is Above, but also follows a database's own views and partitions from the
// table of each summary on the way. That takes a query, so it is not done for all.
func (g *keptGraph) reach(ctx context.Context, isDirect func(Node) bool) []Node {
	for {
		reached, grew := g.Above(isDirect), false
		for _, summary := range reached {
			if !summary.Summary || g.followed[summary] {
				continue
			}
			g.followed[summary] = true
			isIndirect := g.manager.indirectReaders(ctx, g.tables[summary])
			for _, n := range g.Nodes {
				if n != summary && !slices.Contains(g.beneath[n], summary) && slices.ContainsFunc(g.origins[n], isIndirect) {
					g.beneath[n], grew = append(g.beneath[n], summary), true
				}
			}
		}
		if !grew {
			return reached
		}
		g.Graph = NewGraph(g.Nodes, g.beneath)
	}
}

// indirectReaders is Indirectly for a summary's table.
func (m *Manager) indirectReaders(ctx context.Context, table catalog.Origin) func(catalog.Origin) bool {
	connection, err := m.Connection(ctx, table.DataSource)
	if err != nil {
		// The summary's reload reports this.
		return func(catalog.Origin) bool { return false }
	}
	connection.Catalog, connection.Schema = "", ""
	return m.Indirectly(ctx, load.Destination{Connection: &connection, Table: table.Table})
}

func (g *keptGraph) ofAll(ctx context.Context, names []catalog.Name) (all inputs, err error) {
	for _, name := range names {
		in, known := g.inputs[name]
		if !known {
			view, err := g.manager.Catalog.View(ctx, name)
			switch {
			case errors.Is(err, catalog.ErrNotFound):
				// It was dropped just now.
				continue
			case err == nil && view.Cache.Mode != catalog.CacheOff:
				in.nodes = []Node{{View: name}}
			case err == nil:
				in, err = g.behindCache(ctx, view)
			}
			if err != nil {
				return all, err
			}
			g.inputs[name] = in
		}
		all.nodes, all.origins = union(all.nodes, in.nodes), union(all.origins, in.origins)
	}
	return all, nil
}

func union[T comparable](a, b []T) []T {
	for _, element := range b {
		if !slices.Contains(a, element) {
			a = append(a, element)
		}
	}
	return a
}

// behindCache returns what a view reads when its own cache is left aside.
func (g *keptGraph) behindCache(ctx context.Context, view catalog.View) (inputs, error) {
	if view.Class == catalog.Derived {
		return g.ofAll(ctx, view.Reads)
	}
	return inputs{origins: []catalog.Origin{g.manager.OriginOf(ctx, view)}}, nil
}
