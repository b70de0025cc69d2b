package worker

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Choose returns the columns of a list such as `a, "Unit Price" AS price`, or
// all if that is empty, without those of a second list.
func Choose(schema Schema, columns, excluded string) ([]Pick, error) {
	picks, err := picksOf(schema, columns)
	if err != nil {
		return nil, err
	}
	if columns == "" {
		for at, column := range schema {
			picks = append(picks, Pick{at, column.Name})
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
		return nil, &Error{Code: CodeUsage, Err: errors.New("no column is left to load")}
	}
	named := map[string]bool{}
	for _, pick := range picks {
		if named[pick.Name] {
			return nil, Misuse("two columns would be named %s; rename one with AS", pick.Name)
		}
		named[pick.Name] = true
	}
	return picks, nil
}

func picksOf(schema Schema, list string) (picks []Pick, _ error) {
	if list == "" {
		return nil, nil
	}
	renaming := regexp.MustCompile(`(?is)^("(?:[^"]|"")*"|.*\S)\s+AS\s+(\S.*)$`)
	for _, item := range splitColumns(list) {
		name, newName := strings.TrimSpace(item), ""
		// A column's own name may have the word "as" in it.
		if match := renaming.FindStringSubmatch(name); match != nil && schema.Index(unquoted(name)) < 0 {
			name, newName = match[1], unquoted(match[2])
		}
		at := schema.Index(unquoted(name))
		if at < 0 {
			return nil, &Error{Code: CodeRefused, Err: fmt.Errorf("the source has no column %q; it has %s", unquoted(name), strings.Join(schema.Names(), ", "))}
		}
		if newName == "" {
			newName = schema[at].Name
		}
		picks = append(picks, Pick{at, newName})
	}
	return picks, nil
}

func unquoted(name string) string {
	if len(name) < 2 || name[0] != '"' || name[len(name)-1] != '"' {
		return name
	}
	return strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
}
