package cache

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/catalog"
)

func TestAFailureStopsOnlyWhatIsBuiltOnIt(t *testing.T) {
	node := func(name string) Node { return Node{View: catalog.Name{Name: name}} }
	a, b, c, d, e := node("a"), node("b"), node("c"), node("d"), node("e")
	// d and e form a cycle.
	g := newGraph([]Node{e, d, c, b, a}, map[Node][]Node{b: {a}, c: {b, d}, d: {e}, e: {d}})
	require.Equal(t, []Node{b, c}, g.above(func(n Node) bool { return n == b }))
	broken := errors.New("broken")
	var tried []Node
	failures := g.run(t.Context(), []Node{a, c, d, e}, 1, func(n Node) error {
		tried = append(tried, n)
		if n == a {
			return broken
		}
		return nil
	})
	require.ElementsMatch(t, []Node{a, d, e}, tried)
	require.Equal(t, []failure{{a, a, broken}, {c, a, broken}}, failures)
}
