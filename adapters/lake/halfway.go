package lake

import (
	"context"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker"
)

// TagFor adds a mark of the target to a load's tag. The names of its tables
// then tell any other load whose rows they hold.
func TagFor(table adapters.TableName, tag string) string { return tag + markOf(table) }

func markOf(table adapters.TableName) string {
	return fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(strings.ToLower(table.Name))))
}

// Lister is a catalog that can list tables.
type Lister interface {
	Catalog
	// Siblings names the tables in a table's schema, or at least those that start with vqload_.
	Siblings(ctx context.Context, table adapters.TableName) ([]string, error)
}

// RefuseHalfway fails when the target is missing only because another swap is
// between its two renames. That swap may be one that this home folder knows nothing of.
func (s Swap) RefuseHalfway(ctx context.Context, c Lister) error {
	// vqload's own tables, such as a cache's, get a new name each time.
	if s.Replaces || strings.HasPrefix(s.Table.Name, "vqload_") {
		return nil
	}
	names, err := c.Siblings(ctx, s.Table)
	if err != nil {
		return err
	}
	// A tag without a mark is older than marks, and may be any table's.
	isAside := regexp.MustCompile(`^(vqload_[a-z0-9]+(?:` + markOf(s.Table) + `)?)_old$`)
	for _, name := range names {
		match := isAside.FindStringSubmatch(name)
		if match == nil {
			continue
		}
		work, aside := Work(s.Table, match[1]), Aside(s.Table, match[1])
		if !slices.Contains(names, work.Name) || checkFence(ctx, c, aside) == nil {
			continue
		}
		return &worker.Error{
			Code: worker.CodeRefused, Retryable: true,
			Err:  fmt.Errorf("%s is missing, and a replace is half done, with old rows in %s and new rows in %s", s.Table, aside, work),
			Hint: worker.Hintf("if that load is dead, load its table from its own home folder, or give %s its name back", aside),
		}
	}
	return nil
}

// checkFence fails for a table that is not the one that blocks a swap.
func checkFence(ctx context.Context, c Catalog, table adapters.TableName) error {
	_, err := c.Rows(ctx, fmt.Sprintf("SELECT %s FROM %s", fenceColumn, table.SQL(c)))
	return err
}
