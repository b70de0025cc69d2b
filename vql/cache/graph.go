package cache

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/vqload/vqload/vql/cache/cachestate"
	"github.com/vqload/vqload/worker"
)

// Node is something that can be reloaded: a view's cache, or a summary's table.
type Node = cachestate.Node

func lockName(n Node) string { return "cache\x00" + n.View.Database + "\x00" + n.String() }

// graph says which nodes are built on which. It has no cycles.
type graph struct {
	// nodes has each node after those beneath it.
	nodes []Node
	// below has the nodes that each node reads directly.
	below map[Node][]Node
}

// newGraph sorts nodes by the edges to those that they read. Summaries that read
// each other's tables form a cycle, and the edge that closes it is left out.
func newGraph(nodes []Node, edges map[Node][]Node) graph {
	g := graph{below: map[Node][]Node{}}
	seen, sorted := map[Node]bool{}, map[Node]bool{}
	var visit func(Node)
	visit = func(n Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		for _, below := range edges[n] {
			visit(below)
			if sorted[below] {
				g.below[n] = append(g.below[n], below)
			}
		}
		g.nodes = append(g.nodes, n)
		sorted[n] = true
	}
	for _, n := range nodes {
		visit(n)
	}
	return g
}

// above returns the changed nodes, and all that are built on them.
func (g graph) above(isChanged func(Node) bool) (above []Node) {
	reached := map[Node]bool{}
	for _, n := range g.nodes {
		if isChanged(n) || slices.ContainsFunc(g.below[n], func(below Node) bool { return reached[below] }) {
			above = append(above, n)
			reached[n] = true
		}
	}
	return above
}

// failure is a node that was not reloaded, because the reload of origin failed with err.
// The origin is the node itself or one beneath it.
type failure struct {
	node, origin Node
	err          error
}

// run reloads the chosen nodes, each once and after those beneath it, and at
// most limit at once. What is built on a node that fails is not tried.
func (g graph) run(ctx context.Context, chosen []Node, limit int, reload func(Node) error) (failures []failure) {
	type task struct {
		done chan struct{}
		failure
	}
	tasks := map[Node]*task{}
	for _, n := range g.nodes {
		tasks[n] = &task{done: make(chan struct{})}
	}
	slots := semaphore.NewWeighted(int64(limit))
	attempt := func(n Node) failure {
		for _, below := range g.below[n] {
			<-tasks[below].done
			if tasks[below].err != nil {
				return failure{n, tasks[below].origin, tasks[below].err}
			}
		}
		if !slices.Contains(chosen, n) {
			return failure{}
		}
		if slots.Acquire(ctx, 1) != nil {
			return failure{n, n, context.Cause(ctx)}
		}
		defer slots.Release(1)
		return failure{n, n, worker.Safely(func() error { return reload(n) })}
	}
	var all sync.WaitGroup
	for n, t := range tasks {
		all.Go(func() {
			defer close(t.done)
			t.failure = attempt(n)
		})
	}
	all.Wait()
	for _, n := range g.nodes {
		if tasks[n].err != nil && slices.Contains(chosen, n) {
			failures = append(failures, tasks[n].failure)
		}
	}
	return failures
}
