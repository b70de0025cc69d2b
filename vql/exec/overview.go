package exec

import (
	"context"
	"slices"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/catalog"
)

// Graph is the views that a user may read, and for an administrator the data
// sources below them.
type Graph struct {
	Nodes []Node `json:"nodes"`
}

// Node is a view or a data source.
type Node struct {
	// ID is the kind and the whole name, and Reads holds the IDs of other nodes.
	ID    string       `json:"id"`
	Reads []string     `json:"reads"`
	Kind  catalog.Kind `json:"kind"`
	catalog.Header
	Cache *cache.Status `json:"cache,omitempty"`
}

// Graph describes every database that the user may connect to.
func (s *Session) Graph(ctx context.Context) (Graph, error) {
	graph := Graph{Nodes: []Node{}}
	views, err := s.Catalog.List(ctx, catalog.KindView, "")
	if err != nil {
		return graph, err
	}
	sources := map[catalog.Name]bool{}
	for _, view := range views {
		if !maySee(ctx, s, view) {
			continue
		}
		node := Node{ID: view.Ref().String(), Kind: view.Kind, Header: view.Header, Reads: []string{}}
		node.Cache, err = cacheStatus(ctx, s, view.Name)
		if err != nil {
			return graph, err
		}
		inputs, err := inputsOf(ctx, s, view)
		if err != nil {
			return graph, err
		}
		for _, input := range inputs {
			node.Reads = append(node.Reads, input.Ref().String())
			if input.Kind == catalog.KindDataSource && !sources[input.Name] {
				sources[input.Name] = true
				graph.Nodes = append(graph.Nodes, Node{ID: input.Ref().String(), Kind: input.Kind, Header: input.Header, Reads: []string{}})
			}
		}
		graph.Nodes = append(graph.Nodes, node)
	}
	return graph, nil
}

// cacheStatus is nil for a view without a cache.
func cacheStatus(ctx context.Context, s *Session, name catalog.Name) (*cache.Status, error) {
	view, err := s.Catalog.View(ctx, name)
	if err != nil || view.Cache.Mode == catalog.CacheOff {
		return nil, err
	}
	status, err := s.cacheManager().Status(ctx, view)
	if err != nil {
		// One cache's broken data source must not hide the whole graph.
		status = cache.Status{State: "unknown", Reason: err.Error()}
	}
	if !s.isAdministrator(ctx) {
		status.Reason = ""
	}
	return &status, nil
}

func maySee(ctx context.Context, s *Session, e catalog.Entry) bool {
	if e.Kind == catalog.KindView {
		return s.may(ctx, auth.Read.On(e.Name))
	}
	return e.Kind == catalog.KindDataSource && s.isAdministrator(ctx)
}

// inputsOf looks through wrappers, and leaves out where a summary is stored.
func inputsOf(ctx context.Context, s *Session, view catalog.Entry) ([]catalog.Entry, error) {
	used, err := s.Catalog.Uses(ctx, view.Ref())
	at := slices.IndexFunc(used, func(e catalog.Entry) bool { return e.Kind == catalog.KindWrapper })
	if at >= 0 {
		used, err = s.Catalog.Uses(ctx, used[at].Ref())
	}
	return slices.DeleteFunc(used, func(e catalog.Entry) bool {
		return !maySee(ctx, s, e) || view.Class == catalog.Summary && e.Kind != catalog.KindView
	}), err
}

// PropertySheet is the properties that can be set, as they hold for one
// adapter or in general, and the latest changes.
type PropertySheet struct {
	Adapters   []string              `json:"adapters"`
	Properties []Property            `json:"properties"`
	Changes    []auth.PropertyChange `json:"changes"`
}

// Property is an effective value, with its declaration's help.
type Property struct {
	properties.Value
	// SetWith is the key that changes it at the sheet's level.
	SetWith string `json:"setWith"`
	Values  string `json:"values"`
	Help    string `json:"help"`
}

// PropertySheet is for administrators.
func (s *Session) PropertySheet(ctx context.Context, adapter string) (PropertySheet, error) {
	sheet := PropertySheet{Adapters: s.Runtime.AdapterNames()}
	if err := auth.RequireAdministrator(ctx, s.user); err != nil {
		return sheet, err
	}
	adapter = strings.ToLower(adapter)
	settings, err := adapterSettings(s.Runtime, adapter)
	if err != nil {
		return sheet, err
	}
	values := settings.List()
	for at, d := range properties.Declarations() {
		// Some keys have no form for an adapter, and the server is the same one for all.
		key, _ := s.Runtime.Properties.ParseKey(d.KeyFor(adapter))
		if !d.PerLoad && (adapter == "" || key.Declaration == d && !strings.HasPrefix(d.Key, "vqload.server.")) {
			sheet.Properties = append(sheet.Properties, Property{values[at], d.KeyFor(adapter), d.Values, d.Help})
		}
	}
	sheet.Changes, err = s.Users.Changes(ctx, 20)
	return sheet, err
}
