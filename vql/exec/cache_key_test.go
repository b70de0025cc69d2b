package exec_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/exec"
)

// orders is a keyed view of a file that is changed behind the cache's back.
type orders struct {
	t    *testing.T
	s    *exec.Session
	path string
}

func newOrders(t *testing.T, key, mode string, rows ...string) orders {
	o := orders{t, newEngine(t).NewSession(auth.Owner{}), filepath.Join(t.TempDir(), "orders.csv")}
	o.write(rows...)
	run(t, o.s, "CREATE DATASOURCE DF f ROUTE LOCAL '"+o.path+"' HEADER = TRUE",
		"CREATE TABLE f (id:long, status:text, version:int) FROM f",
		"CREATE VIEW orders PRIMARY KEY ("+key+") AS SELECT * FROM f", "ALTER VIEW orders CACHE "+mode)
	return o
}

func (o orders) write(rows ...string) {
	require.NoError(o.t, os.WriteFile(o.path, []byte("id,status,version\n"+strings.Join(rows, "\n")+"\n"), 0o600))
}

func (o orders) preload(where, invalidation string) {
	run(o.t, o.s, "SELECT * FROM orders WHERE "+where+" CONTEXT ('cache_preload' = 'true', 'cache_invalidate' = '"+invalidation+"')")
}

func (o orders) read(where string) []string {
	return run(o.t, o.s, "SELECT id || ',' || status || ',' || version FROM orders "+where+" ORDER BY 1")
}

func TestAPreloadFollowsARowAcrossItsCondition(t *testing.T) {
	for _, key := range []string{"id", "id, version"} {
		for _, where := range []string{"status = 'paid'", "orders.status = 'open'"} {
			o := newOrders(t, key, "FULL", "1,open,0", "2,open,0", "3,held,0")
			run(t, o.s, "REFRESH orders")
			o.write("1,paid,0", "2,open,0", "3,lost,0")
			o.preload(where, "matching_rows")
			require.Equal(t, []string{"1,paid,0", "2,open,0", "3,held,0"}, o.read(""), where)
		}
	}
}

func TestAKeyThatRepeatsMultipliesNoRow(t *testing.T) {
	o := newOrders(t, "id", "FULL", "1,open,0", "1,open,1")
	run(t, o.s, "REFRESH orders")
	o.write("1,paid,2", "1,paid,3")
	o.preload("status = 'paid'", "matching_rows")
	require.Equal(t, []string{"1,paid,2", "1,paid,3"}, o.read(""))
}

func TestAPartialCacheKeepsOnlyTheEntriesThatAgree(t *testing.T) {
	o := newOrders(t, "id", "PARTIAL PRELOAD", "1,open,0", "2,held,0")
	o.preload("status = 'open'", "matching_rows")
	o.preload("status = 'held'", "matching_rows")
	o.write("1,paid,1", "2,held,1")
	o.preload("status = 'paid'", "matching_rows")
	require.Empty(t, o.read("WHERE status = 'open'"))
	require.Equal(t, []string{"2,held,0"}, o.read("WHERE status = 'held'"))
}

var statuses = []string{"open", "paid", "held"}

// keysByStatus reads each status by itself, and returns the sorted keys of all but some rows.
func (o orders) keysByStatus(except []string) (keys []string) {
	for _, status := range statuses {
		for _, row := range o.read("WHERE status = '" + status + "'") {
			if !slices.Contains(except, row) {
				keys = append(keys, row[:1])
			}
		}
	}
	slices.Sort(keys)
	return keys
}

// The model is the file's rows. A cache may lag behind them, but never shows a
// key twice, and a full one never lacks a key, since none is added or deleted.
func TestACacheHasOneRowPerKey(t *testing.T) {
	for seed, mode := range []string{"FULL", "PARTIAL", "PARTIAL EXACT", "PARTIAL PRELOAD"} {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		model := []string{"0,open,0", "1,open,0", "2,paid,0", "3,paid,0", "4,held,0"}
		o := newOrders(t, "id", mode, model...)
		for step := range 15 {
			id, status := random.IntN(len(model)), statuses[random.IntN(len(statuses))]
			model[id] = fmt.Sprintf("%d,%s,%d", id, statuses[random.IntN(len(statuses))], step+1)
			o.write(model...)
			switch where := "status = '" + status + "'"; random.IntN(8) {
			case 0:
				run(t, o.s, "REFRESH orders")
			case 1:
				run(t, o.s, "ALTER VIEW orders CACHE INVALIDATE")
			case 2:
				o.preload(fmt.Sprint("id >= ", id), "matching_rows")
			default:
				o.preload(where, []string{"matching_rows", "matching_rows", "matching_pk", "all_rows"}[random.IntN(4)])
				matching := slices.DeleteFunc(slices.Clone(model), func(row string) bool { return !strings.Contains(row, status) })
				require.Subset(t, o.read("WHERE "+where), matching, "%s, step %d", mode, step)
			}
			// The first reading loads what is missing.
			keys := o.keysByStatus(nil)
			if mode == "PARTIAL PRELOAD" {
				// What no entry covers comes from the file, so only old rows are surely the cache's.
				keys = o.keysByStatus(model)
			} else if mode != "FULL" {
				keys = o.keysByStatus(nil)
			}
			require.Equal(t, slices.Compact(slices.Clone(keys)), keys, "%s, step %d", mode, step)
			if mode == "FULL" {
				require.Len(t, keys, len(model), "step %d", step)
			}
		}
	}
}

func TestAnIncrementDropsARowThatHasLeftAFilteredView(t *testing.T) {
	for _, invalidation := range []string{"matching_pk", "matching_rows"} {
		s := newEngine(t).NewSession(auth.Owner{})
		path := filepath.Join(t.TempDir(), "orders.csv")
		write := func(rows string) { require.NoError(t, os.WriteFile(path, []byte("id,status,day\n"+rows), 0o600)) }
		write("1,open,2000-01-01\n2,open,2000-01-01\n3,paid,2000-01-01\n")
		run(t, s, "CREATE DATASOURCE DF f ROUTE LOCAL '"+path+"' HEADER = TRUE",
			"CREATE TABLE f (id:long, status:text, day:localdate) FROM f",
			"CREATE VIEW unpaid AS SELECT * FROM f WHERE status <> 'paid'", "CREATE VIEW kept PRIMARY KEY (id) AS SELECT * FROM unpaid",
			"ALTER VIEW kept CACHE FULL", "REFRESH kept")
		increment := "SELECT * FROM kept WHERE day > '@LAST_REFRESH_DATE' " +
			"CONTEXT ('cache_preload' = 'true', 'cache_invalidate' = '" + invalidation + "')"
		const read = "SELECT id || status FROM kept ORDER BY id"

		// The second row has changed without a new day, which only a whole load would show.
		write("1,paid,2999-01-01\n2,held,2000-01-01\n3,open,2999-01-01\n")
		require.Equal(t, []string{"3"}, run(t, s, increment))
		require.Equal(t, []string{"2open", "3open"}, run(t, s, read))
		write("1,open,2999-01-01\n2,held,2000-01-01\n3,open,2999-01-01\n")
		require.Equal(t, []string{"1open", "2open", "3open"}, run(t, s, increment, read))
	}
}
