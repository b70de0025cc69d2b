package embedded

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
)

// DuckDB keeps every block that it has read or written until it reaches its
// memory limit, which is one for the whole file. So the limit is lowered to what
// imports and scans need, for as long as nothing else uses the file. This saves memory
// and not time: an import of 12 million rows takes about 210 MiB in place of 600.

const (
	sharedBytes = 16 << 20
	// columnBytes is a block for a column's values, and one for its NULLs.
	columnBytes = 2 * 256 << 10
)

// importMemory is what DuckDB needs to import row groups of a decoded size
// without spilling.
func importMemory(groupBytes int64, columns int) int64 {
	return sharedBytes + int64(runtime.GOMAXPROCS(0))*(groupBytes+columnBytes*int64(columns))
}

// scanMemory is ample for reading a table of plain columns, which cannot be
// tried again with more. It is 0 when a value's length has no known bound, and
// for a view, which has no rowid.
func (c *connection) scanMemory(ctx context.Context, table string, l *description) int64 {
	statistics, err := c.texts(ctx, "SELECT stats(COLUMNS(*))::VARCHAR FROM "+table+" WHERE rowid >= 0 LIMIT 1")
	if err != nil || len(statistics) == 0 {
		return 0
	}
	const chunkRows, margin = 2048, 4
	var bytes int64
	for at, col := range l.Columns {
		longest := 0
		if col.Type.Layout() == column.InSpans {
			_, rest, _ := strings.Cut(statistics[0][at], "Max String Length: ")
			if _, err := fmt.Sscanf(rest, "%d", &longest); err != nil || !l.isPlain(at) {
				return 0
			}
		}
		bytes += columnBytes + chunkRows*int64(longest)
	}
	return sharedBytes + int64(runtime.GOMAXPROCS(0))*margin*bytes
}

// freeGoHeap gives back what earlier work has left on Go's heap. It takes two
// collections to empty the pools of buffers.
func freeGoHeap() {
	runtime.GC()
	debug.FreeOSMemory()
}

// startTime lets a statement choose its threads first. Under a low limit it would take one.
const startTime = 100 * time.Millisecond

// execWithin is exec for a statement that needs only so much memory.
func (c *connection) execWithin(ctx context.Context, memory int64, sql string) (int64, error) {
	if memory == 0 {
		return c.exec(ctx, sql)
	}
	freeGoHeap()
	lowered := make(chan struct{})
	lower := time.AfterFunc(startTime, func() {
		defer close(lowered)
		// A limit that is too low for what is in use leaves the old one in force.
		_ = c.file.setNeed(c, memory)
	})
	rows, err := c.exec(ctx, sql)
	if !lower.Stop() {
		<-lowered
	}
	return rows, cmp.Or(err, c.file.setNeed(c, 0))
}

func (f *file) setNeed(c *connection, memory int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.users[c] = memory
	return f.applyLimit()
}

// readLimit takes the memory limit from the latest settings, if there are any.
func (f *file) readLimit(settings *properties.Settings) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if settings != nil {
		f.limit.set = properties.EmbeddedMemory.Of(settings)
	}
}

// limit is memory limits in bytes, each 0 while there is none.
type limit struct {
	// set is the property's, own is DuckDB's default, and applied is in force.
	set, own, applied int64
}

// needed is the sum of the users' needs, or 0 if one's is unknown.
func (f *file) needed() (sum int64) {
	for _, memory := range f.users {
		if memory == 0 {
			return 0
		}
		sum += memory
	}
	return sum
}

func (f *file) applyLimit() (err error) {
	ctx, l, needed := context.Background(), &f.limit, f.needed()
	if l.set == 0 && l.applied == 0 && needed == 0 {
		return nil
	}
	if l.own == 0 {
		// RESET would change the setting, but not the limit.
		l.own, err = f.admin.count(ctx, "SELECT parse_formatted_bytes(current_setting('memory_limit'))::BIGINT")
		if err != nil {
			return err
		}
	}
	wanted := cmp.Or(l.set, l.own)
	if needed > 0 {
		wanted = min(wanted, needed)
	}
	if wanted == l.applied {
		return nil
	}
	_, err = f.admin.exec(ctx, fmt.Sprintf("SET GLOBAL memory_limit = '%d bytes'", wanted))
	if err == nil {
		l.applied = wanted
	}
	return err
}
