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

// mostLetters keeps names within what every database allows.
const mostLetters = 30

func isPlainLetter(r rune) bool { return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '_' }

// TableName names a new table for a view. A load with an execution ID gets the
// same name again, so that a rerun is the same load.
func TableName(view catalog.Name, executionID string) string {
	if executionID == "" || strings.Contains(executionID, "{") {
		executionID = rand.Text()
	}
	digest := sha256.Sum256([]byte(executionID))
	return fmt.Sprintf("%s%x", TablePrefix(view), digest[:5])
}

// TablePrefix starts the names of a view's tables.
func TablePrefix(view catalog.Name) string {
	hint := strings.Map(func(r rune) rune {
		if !isPlainLetter(r) {
			return -1
		}
		return r
	}, strings.ToLower(view.Name))
	digest := sha256.Sum256([]byte(view.String()))
	return fmt.Sprintf("vqload_cache_%.*s_%x", mostLetters, hint, digest[:4])
}

// StoredNames returns a cache table's names for a view's columns. Those that a
// database might fold, cut or refuse are replaced by their positions.
func StoredNames(columns column.Schema) []string {
	names := columns.Names()
	for i, name := range names {
		if name == "" || len(name) > mostLetters || strings.HasPrefix(name, "vqload_") || strings.ContainsFunc(name, func(r rune) bool { return !isPlainLetter(r) }) {
			names[i] = fmt.Sprintf("vqload_column_%d", i+1)
		}
	}
	return names
}

// Stored returns a view's rows as a cache table keeps them. It closes the
// source when it fails.
func Stored(ctx context.Context, source pipeline.Source) (pipeline.Source, error) {
	columns := source.Info().Schema
	names := StoredNames(columns)
	if !slices.Equal(names, columns.Names()) {
		picks := make([]pipeline.Pick, len(names))
		for i, name := range names {
			picks[i] = pipeline.Pick{From: i, Name: name}
		}
		source = pipeline.Select(source, picks, pipeline.NoLimit)
	}
	if !slices.ContainsFunc(columns, isUnbounded) {
		// The source stays one that its own database can load from.
		return source, nil
	}
	if err := pipeline.Settled(ctx, source); err != nil {
		return nil, errors.Join(err, source.Close())
	}
	stored := slices.Clone(source.Info().Schema)
	for i, col := range stored {
		if isUnbounded(col) {
			stored[i] = column.Column{Name: col.Name, Type: column.Type{Kind: column.Text}}
		}
	}
	declared, err := pipeline.Declare(source, stored)
	if err != nil {
		return nil, errors.Join(err, source.Close())
	}
	return declared, nil
}

// isUnbounded is true of the decimals that only text keeps digit for digit.
func isUnbounded(c column.Column) bool {
	return c.Type.Kind == column.Decimal && c.Type.Layout() == column.InSpans
}
