package pipeline

import (
	"regexp"
	"slices"
	"strings"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// Choose returns the columns of a list such as `a, "Unit Price" AS price`, or
// all if that is empty, without those of a second list.
func Choose(schema column.Schema, columns, excluded string) ([]Pick, error) {
	picks, err := picksOf(schema, columns)
	if err != nil {
		return nil, err
	}
	if columns == "" {
		for at, col := range schema {
			picks = append(picks, Pick{at, col.Name})
		}
	}
	unwanted, err := picksOf(schema, excluded)
	if err != nil {
		return nil, err
	}
	for _, other := range unwanted {
		picks = slices.DeleteFunc(picks, func(pick Pick) bool { return pick.From == other.From })
	}
	if len(picks) == 0 {
		return nil, worker.Errorf(worker.CodeUsage, "no column is left to load")
	}
	named := map[string]bool{}
	for _, pick := range picks {
		if named[pick.Name] {
			return nil, worker.Misuse("two columns would be named %s; rename one with AS", pick.Name)
		}
		named[pick.Name] = true
	}
	return picks, nil
}

func picksOf(schema column.Schema, list string) (picks []Pick, _ error) {
	if list == "" {
		return nil, nil
	}
	renaming := regexp.MustCompile(`(?is)^("(?:[^"]|"")*"|.*\S)\s+AS\s+(\S.*)$`)
	for _, item := range column.SplitList(list) {
		name, newName := strings.TrimSpace(item), ""
		// A column's own name may have the word "as" in it.
		if match := renaming.FindStringSubmatch(name); match != nil && schema.Index(column.Unquote(name)) < 0 {
			name, newName = match[1], column.Unquote(match[2])
		}
		at := schema.Index(column.Unquote(name))
		if at < 0 {
			return nil, worker.Errorf(worker.CodeRefused, "the source has no column %q; it has %s",
				column.Unquote(name), strings.Join(schema.Names(), ", "))
		}
		if newName == "" {
			newName = schema[at].Name
		}
		picks = append(picks, Pick{at, newName})
	}
	return picks, nil
}
