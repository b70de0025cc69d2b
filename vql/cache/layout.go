package cache

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// maxNameLength keeps names within what every database allows.
const maxNameLength = 30

// plainLetters leaves out all but lower-case ASCII letters, digits and underscores.
func plainLetters(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '_' {
			return r
		}
		return -1
	}, name)
}

// tableName names a new table for a view. A load with an execution ID gets the
// same name again, so that a rerun is the same load.
func tableName(view catalog.Name, executionID string) string {
	if executionID == "" || strings.Contains(executionID, "{") {
		executionID = rand.Text()
	}
	digest := sha256.Sum256([]byte(executionID))
	return fmt.Sprintf("%s%x", tablePrefix(view), digest[:5])
}

// tablePrefix starts the names of a view's tables.
func tablePrefix(view catalog.Name) string {
	digest := sha256.Sum256([]byte(view.String()))
	return fmt.Sprintf("vqload_cache_%.*s_%x", maxNameLength, plainLetters(strings.ToLower(view.Name)), digest[:4])
}

// storedNames returns a cache table's names for a view's columns. Those that a
// database might fold, cut or refuse are replaced by their positions.
func storedNames(columns column.Schema) []string {
	names := columns.Names()
	for i, name := range names {
		if name == "" || len(name) > maxNameLength || strings.HasPrefix(name, "vqload_") || plainLetters(name) != name {
			names[i] = fmt.Sprintf("vqload_column_%d", i+1)
		}
	}
	return names
}

// storedRows returns a view's rows as a cache table keeps them. It closes the
// source when it fails.
func storedRows(ctx context.Context, source pipeline.Source) (pipeline.Source, error) {
	columns := source.Info().Schema
	names := storedNames(columns)
	if !slices.Equal(names, columns.Names()) {
		picks := make([]pipeline.Pick, len(names))
		for i, name := range names {
			picks[i] = pipeline.Pick{From: i, Name: name}
		}
		source = pipeline.Select(source, picks, pipeline.NoLimit)
	}
	if !slices.ContainsFunc(columns, isUnbounded) {
		// Left as it is, the source can still be delegated to its own database.
		return source, nil
	}
	if err := pipeline.Settled(ctx, source); err != nil {
		return nil, errors.Join(err, source.Close())
	}
	stored := slices.Clone(source.Info().Schema)
	for i, c := range stored {
		if isUnbounded(c) {
			stored[i] = column.Column{Name: c.Name, Type: column.Type{Kind: column.Text}}
		}
	}
	declared, err := pipeline.Declare(source, stored)
	if err != nil {
		return nil, errors.Join(err, source.Close())
	}
	return declared, nil
}

// isUnbounded reports whether a column has decimals that only text can store digit for digit.
func isUnbounded(c column.Column) bool {
	return c.Type.Kind == column.Decimal && c.Type.Layout() == column.InSpans
}
