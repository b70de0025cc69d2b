package cache

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/vqload/vqload/worker"
)

// Graph says which nodes are built on which.
type Graph struct {
	// Nodes has each node after those beneath it.
	Nodes   []Node
	beneath map[Node][]Node
}

// NewGraph orders nodes by those directly beneath each. Summaries that read
// each other's tables can form a cycle, which is cut where it closes.
func NewGraph(nodes []Node, beneath map[Node][]Node) Graph {
	g := Graph{beneath: map[Node][]Node{}}
	seen, placed := map[Node]bool{}, map[Node]bool{}
	var visit func(Node)
	visit = func(n Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		for _, below := range beneath[n] {
			visit(below)
			if placed[below] {
				g.beneath[n] = append(g.beneath[n], below)
			}
		}
		g.Nodes, placed[n] = append(g.Nodes, n), true
	}
	for _, n := range nodes {
		visit(n)
	}
	return g
}

// Above returns the nodes that a change reaches: those that meet it directly,
// and all that are built on them.
func (g Graph) Above(direct func(Node) bool) (above []Node) {
	reached := map[Node]bool{}
	for _, n := range g.Nodes {
		if direct(n) || slices.ContainsFunc(g.beneath[n], func(below Node) bool { return reached[below] }) {
			above, reached[n] = append(above, n), true
		}
	}
	return above
}

// IsDirectlyOn reports whether a node reads another with no node between them.
func (g Graph) IsDirectlyOn(n, below Node) bool { return slices.Contains(g.beneath[n], below) }

// Failure is a node that was not reloaded, for its own error or another's.
type Failure struct {
	Node
	// Origin is the node whose reload failed with Err.
	Origin Node
	Err    error
}

// Run reloads the chosen nodes, each once and after those beneath it, and at
// most limit at once. What is built on a node that fails is not tried.
func (g Graph) Run(ctx context.Context, chosen map[Node]bool, limit int, reload func(Node) error) (failures []Failure) {
	type task struct {
		done    chan struct{}
		failure Failure
	}
	tasks := map[Node]*task{}
	for _, n := range g.Nodes {
		tasks[n] = &task{done: make(chan struct{})}
	}
	turns := semaphore.NewWeighted(int64(limit))
	attempt := func(n Node) Failure {
		for _, below := range g.beneath[n] {
			<-tasks[below].done
			if tasks[below].failure.Err != nil {
				return Failure{n, tasks[below].failure.Origin, tasks[below].failure.Err}
			}
		}
		if !chosen[n] {
			return Failure{}
		}
		if turns.Acquire(ctx, 1) != nil {
			return Failure{n, n, context.Cause(ctx)}
		}
		defer turns.Release(1)
		return Failure{n, n, worker.Safely(func() error { return reload(n) })}
	}
	var all sync.WaitGroup
	for n, t := range tasks {
		all.Go(func() {
			defer close(t.done)
			t.failure = attempt(n)
		})
	}
	all.Wait()
	for _, n := range g.Nodes {
		if failure := tasks[n].failure; chosen[n] && failure.Err != nil {
			failures = append(failures, failure)
		}
	}
	return failures
}
