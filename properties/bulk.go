package properties

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// The properties of the loads that send rows instead of files.
var (
	BulkBatchSize = declare(number(1, math.MaxInt32), Declaration{
		Key: ownGroup + "bulk.batchSize", Default: "1048576", Alias: "bulk_batch_size",
		Help: "The most rows in one SQL Server bulk batch or Oracle array. All batches are published together.",
	})
	BulkTableLock = declare(boolean(), Declaration{
		Key: ownGroup + "bulk.tableLock", Default: "true", Alias: "table_lock",
		Help: "Locks a SQL Server table during an append, which minimal logging needs.",
	})
	BulkKeepNulls = declare(boolean(), Declaration{
		Key: ownGroup + "bulk.keepNulls", Default: "true", Alias: "keep_nulls",
		Help: "Keeps NULLs in an append to SQL Server. When false, they become the column's default.",
	})
	BulkCheckConstraints = declare(boolean(), Declaration{
		Key: ownGroup + "bulk.checkConstraints", Default: "true", Alias: "check_constraints",
		Help: "Checks constraints in an append to SQL Server. When false, the server marks them as not trusted.",
	})
	EmptyAsNull = declare(boolean(), Declaration{
		Key: ownGroup + "bulk.emptyAsNull", Default: "false", Alias: "empty_as_null", AnyUser: true,
		Help: "Lets Oracle store an empty text or blob as NULL. Otherwise it is a bad row.",
	})
	TextAsCLOB = declare(boolean(), Declaration{
		Key: ownGroup + "bulk.textAsClob", Default: "false", Alias: "text_as_clob", AnyUser: true,
		Help: "Gives text of no stated length a CLOB in a new Oracle table, instead of VARCHAR2(4000 CHAR).",
	})
)

// CheckBulk refuses a statement that asks an adapter to treat values as only
// another one can. The other bulk properties just tune a load.
func CheckBulk(s *Settings) error {
	for _, p := range []Property[bool]{BulkKeepNulls, BulkCheckConstraints, EmptyAsNull} {
		if InStatement(s, p.Declaration) == nil || p.Of(s) == p.Of(nil) {
			continue
		}
		if followers := p.followers(s.known); followers != nil && !slices.Contains(followers, s.adapter) {
			return fmt.Errorf("'%s' is for loads into %s, not %s; leave it out", p.Key, strings.Join(followers, ", "), s.adapter)
		}
	}
	return nil
}
