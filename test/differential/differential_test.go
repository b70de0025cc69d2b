package differential

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/test/engines"
)

var (
	seed    = flag.Uint64("seed", 1, "seed of the generated queries")
	queries = flag.Int("queries", 100, "generated queries per engine; Trino and Spark get a tenth")
)

func TestSameAnswerEverywhere(t *testing.T) {
	engines.SkipIfShort(t)
	reference := newPlace(t, inEmbedded)
	for _, layout := range layouts {
		t.Run(layout.name, func(t *testing.T) {
			p, count := newPlace(t, layout.fill), *queries
			if layout.slow {
				count /= 10
			}
			p.givesKnownAnswers("testdata/answers.txt", layout.slow)
			p.failsAlike(!layout.slow)
			if layout.edges != "" {
				p.must(fmt.Sprintf(edges, layout.edges))
				p.givesKnownAnswers("testdata/edges.txt", layout.slow)
			}
			delegated := 0
			for _, query := range generate(*seed, count) {
				if p.delegates(query) {
					delegated++
				}
				want, err := reference.ask(query)
				if !assert.NoError(t, err, query) {
					continue
				}
				got, err := p.ask(query)
				if assert.NoError(t, err, query) {
					assert.Equal(t, want.String(), got.String(), query)
					assert.Equal(t, want.types, got.types, query)
				}
			}
			t.Logf("%d of %d queries were delegated", delegated, count)
			require.GreaterOrEqual(t, 100*delegated, layout.delegated*count)
		})
	}
}

func (p place) delegates(query string) bool {
	steps, err := p.ask("EXPLAIN " + query)
	return err == nil && !strings.Contains(steps.String(), "embedded")
}

func (p place) givesKnownAnswers(file string, markedOnly bool) {
	text, err := os.ReadFile(file)
	require.NoError(p.t, err)
	lines := slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return line == "" || line[0] == '#' })
	for pair := range slices.Chunk(lines, 2) {
		query, marked := strings.CutPrefix(pair[0], "! ")
		if markedOnly && !marked {
			continue
		}
		got, err := p.ask(query)
		if pair[1] == "error" {
			_, unplanned := p.ask("EXPLAIN " + query)
			assert.NoError(p.t, unplanned, query)
			assert.Error(p.t, err, "%s gave %s", query, got)
		} else if assert.NoError(p.t, err, query) {
			assert.Equal(p.t, pair[1], got.String(), query)
		}
	}
}

func TestASimpleWhereOnAFileNeedsNoDatabase(t *testing.T) {
	engines.SkipIfShort(t)
	reference, file := newPlace(t, inEmbedded), newPlace(t, func(place) {})
	random := rand.New(rand.NewPCG(*seed, 0))
	streamed := 0
	for range *queries {
		query := expand(random, "SELECT id FROM (SELECT * FROM %s WHERE <simple>) t WHERE <simple> LIMIT 5", 3)
		if !file.delegates(fmt.Sprintf(query, "items_file")) {
			continue
		}
		streamed++
		want, err := reference.ask(fmt.Sprintf(query, "items"))
		require.NoError(t, err, query)
		got, err := file.ask(fmt.Sprintf(query, "items_file"))
		require.NoError(t, err, query)
		require.Equal(t, want.String(), got.String(), query)
	}
	require.Greater(t, streamed, *queries/2)
	require.NoFileExists(t, filepath.Join(file.Runtime.Home, "embedded.duckdb"))
}
