package cache_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

func condition(t require.TestingT, text string) syntax.Expr {
	parsed, err := syntax.ParseCondition(text)
	require.NoError(t, err)
	return parsed
}

func entryOf(t require.TestingT, text string) cache.Entry {
	columns, err := column.ParseSchema("n long, x double, s text, day localdate, birthday timestamp, sent timestamptz")
	require.NoError(t, err)
	return cache.Entry{Columns: columns, Conditions: cache.Pattern(condition(t, text))}
}

func TestCovers(t *testing.T) {
	for text, want := range map[string]bool{
		"n > 1 AND s = 'a' | v.s = 'a' AND n > 1":       true,
		"s IN ('a', 'b') | s = 'b'":                     true,
		"day >= '2024-01-01' | day = DATE '2024-03-01'": true,
		"n > 1 AND day < CURRENT_DATE() | n > 2":        true,
		"s = 'a' | s = 'A'":                             false,
		"s > 'a' | s > 'b'":                             false,
		"s > 10 | s > 11":                               false,
		"x > 0.1 | x >= 0.10000000000000000001":         false,
		"n > 1 | n > 2 OR s = 'a'":                      false,
		"n > 1 | NOT n > 2":                             false,
		"n > 1 | x > 2":                                 false,
		"n IN (1, 2) | n IN (SELECT n FROM other)":      false,
		"n > 1 AND s = 'a' | n > 1":                     false,
		"n <> 1 | n < 1.5":                              false,
	} {
		held, asked, _ := strings.Cut(text, " | ")
		require.Equal(t, want, entryOf(t, held).Covers(entryOf(t, asked).Conditions, false), text)
	}
}

func TestACoveredConditionSelectsNoOtherRow(t *testing.T) {
	type term struct {
		text  string
		holds func(n int) bool
	}
	terms := rapid.Custom(func(t *rapid.T) term {
		a, b := rapid.IntRange(-2, 2).Draw(t, "a"), rapid.IntRange(-2, 2).Draw(t, "b")
		return rapid.SampledFrom([]term{
			{fmt.Sprint("n = ", a), func(n int) bool { return n == a }},
			{fmt.Sprint("n <> ", a), func(n int) bool { return n != a }},
			{fmt.Sprint("n < ", a), func(n int) bool { return n < a }},
			{fmt.Sprint("n <= ", a), func(n int) bool { return n <= a }},
			{fmt.Sprint("n > ", a), func(n int) bool { return n > a }},
			{fmt.Sprint("n >= ", a), func(n int) bool { return n >= a }},
			{fmt.Sprintf("n IN (%d, %d)", a, b), func(n int) bool { return n == a || n == b }},
			{fmt.Sprintf("n BETWEEN %d AND %d", a, b), func(n int) bool { return a <= n && n <= b }},
		}).Draw(t, "term")
	})
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			held, first, second := terms.Draw(t, "held"), terms.Draw(t, "first"), terms.Draw(t, "second")
			covers := entryOf(t, held.text).Covers(entryOf(t, first.text+" AND "+second.text).Conditions, false)
			for n := -3; n <= 3; n++ {
				require.False(t, covers && first.holds(n) && second.holds(n) && !held.holds(n), "n = %d", n)
			}
		}
	})
}

func TestTheLastRefreshDate(t *testing.T) {
	defer func(zone *time.Location) { time.Local = zone }(time.Local)
	e := entryOf(t, "TRUE")
	e.AsOf = time.Date(2024, 3, 2, 10, 30, 0, 999, time.UTC)
	e.Increments = map[string]time.Time{condition(t, "birthday >= '@LAST_REFRESH_DATE'").String(): e.AsOf.Add(time.Hour)}
	for _, c := range []struct {
		hours      int
		text, want string
	}{
		{0, "birthday > '@LAST_REFRESH_DATE'", "birthday > '2024-03-02 10:29:00'"},
		{0, "birthday >= '@LAST_REFRESH_DATE'", "birthday >= '2024-03-02 11:29:00'"},
		{9, "birthday > '@LAST_REFRESH_DATE'", "birthday > '2024-03-02 10:29:00'"},
		{-8, "birthday > '@LAST_REFRESH_DATE'", "birthday > '2024-03-02 02:29:00'"},
		{0, "v.day > '@LAST_REFRESH_DATE' OR birthday > '@LAST_REFRESH_DATE'", "v.day > '2024-03-01' OR birthday > '2024-03-02 10:29:00'"},
		{0, "'@LAST_REFRESH_DATE' < day", "'2024-03-01' < day"},
	} {
		time.Local = time.FixedZone("", c.hours*3600)
		got, err := e.Since(condition(t, c.text), time.Minute, false)
		require.NoError(t, err)
		require.Equal(t, condition(t, c.want).String(), got.String())
	}
	got, err := e.Since(condition(t, "birthday > '@LAST_REFRESH_DATE' OR sent > '@LAST_REFRESH_DATE' OR day > '@LAST_REFRESH_DATE'"), time.Minute, true)
	require.NoError(t, err)
	require.Equal(t, "birthday > '2024-03-01 22:29:00' OR sent > '2024-03-01 22:29:00+00' OR day > '2024-02-29'", got.String())
}

func TestAFailureStopsOnlyWhatIsBuiltOnIt(t *testing.T) {
	node := func(name string) cache.Node { return cache.Node{View: catalog.Name{Name: name}} }
	a, b, c, d, e := node("a"), node("b"), node("c"), node("d"), node("e")
	// d and e form a cycle.
	g := cache.NewGraph([]cache.Node{e, d, c, b, a}, map[cache.Node][]cache.Node{b: {a}, c: {b, d}, d: {e}, e: {d}})
	require.Equal(t, []cache.Node{b, c}, g.Above(func(n cache.Node) bool { return n == b }))
	broken := errors.New("broken")
	var tried []cache.Node
	failures := g.Run(t.Context(), map[cache.Node]bool{a: true, c: true, d: true, e: true}, 1, func(n cache.Node) error {
		tried = append(tried, n)
		if n == a {
			return broken
		}
		return nil
	})
	require.ElementsMatch(t, []cache.Node{a, d, e}, tried)
	require.Equal(t, []cache.Failure{{Node: a, Origin: a, Err: broken}, {Node: c, Origin: a, Err: broken}}, failures)
}
