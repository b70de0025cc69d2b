package cache

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

func condition(t require.TestingT, text string) syntax.Expr {
	parsed, err := syntax.ParseCondition(text)
	require.NoError(t, err)
	return parsed
}

func entryOf(t require.TestingT, text string) Entry {
	columns, err := column.ParseSchema("n long, x double, s text, day localdate, birthday timestamp, sent timestamptz")
	require.NoError(t, err)
	return Entry{Columns: columns, Conditions: patternOf(condition(t, text))}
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
		require.Equal(t, want, covers(entryOf(t, held), entryOf(t, asked).Conditions, false), text)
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
			isCovered := covers(entryOf(t, held.text), entryOf(t, first.text+" AND "+second.text).Conditions, false)
			for n := -3; n <= 3; n++ {
				require.False(t, isCovered && first.holds(n) && second.holds(n) && !held.holds(n), "n = %d", n)
			}
		}
	})
}
