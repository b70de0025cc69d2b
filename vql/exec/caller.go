package exec

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/syntax"
)

// IsOwnStream reports whether a path means something else in each process, as
// /dev/stdin and a shell's <(command) do.
func IsOwnStream(path string) bool {
	return strings.HasPrefix(path, "/dev/std") || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/")
}

// wholePath resolves a relative path against the session's working folder.
func (s *Session) wholePath(path string) (string, error) {
	switch {
	case s.Admit != nil && IsOwnStream(path):
		return "", fmt.Errorf("%s would be the server's own; use vqload load, which takes - for standard input", path)
	case strings.Contains(path, "://"), strings.HasPrefix(path, "${env:"):
		return path, nil
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	}
	return filepath.Abs(filepath.Join(s.WorkingFolder, path))
}

// typedRef reads a name as typed on a command line.
func typedRef(text string) syntax.Ref {
	if database, name, qualified := strings.Cut(text, "."); qualified {
		return syntax.Ref{Database: syntax.Name(database), Name: syntax.Name(name)}
	}
	return syntax.Ref{Name: syntax.Name(text)}
}

// DataSource looks up a data source by its name as typed on a command line,
// which may be qualified. The error for an unknown one wraps catalog.ErrNotFound.
func (s *Session) DataSource(ctx context.Context, typed string) (endpoint lineage.Endpoint, err error) {
	for _, text := range []string{typed, strings.ToLower(typed)} {
		endpoint, err = s.Endpoint(ctx, catalog.DataSourceIn(s.database, typedRef(text)))
		if !errors.Is(err, catalog.ErrNotFound) {
			break
		}
	}
	return endpoint, err
}

// WithEnvironment lets a client's variables come before this process's own in
// the ${env:NAME} of data sources.
func WithEnvironment(ctx context.Context, variables map[string]string) context.Context {
	return lineage.WithEnvironment(ctx, variables)
}
