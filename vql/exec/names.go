package exec

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec/define"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/syntax"
)

func viewRef(name catalog.Name) catalog.Ref { return catalog.Ref{Kind: catalog.KindView, Name: name} }

func wrapperRef(name catalog.Name) catalog.Ref {
	return catalog.Ref{Kind: catalog.KindWrapper, Name: name}
}

func dataSourceRef(name catalog.Name) catalog.Ref {
	return catalog.Ref{Kind: catalog.KindDataSource, Name: name}
}

// elementRef reads the element that DROP or DESC names.
func elementRef(database string, what syntax.Keyword, name syntax.Ref, folder syntax.Text) (catalog.Ref, error) {
	if (what == "FOLDER") != (folder != "") {
		return catalog.Ref{}, errors.New("a folder's path goes in single quotes, and other names do not")
	}
	switch what {
	case "", "VIEW", "TABLE":
		return viewRef(catalog.NameIn(database, name)), nil
	case "DATABASE":
		return catalog.DatabaseRef(string(name.Name)), nil
	case "FOLDER":
		return catalog.Ref{Kind: catalog.KindFolder, Name: catalog.Name{Database: database, Name: define.FolderPath(folder)}}, nil
	case "DATASOURCE":
		return dataSourceRef(catalog.DataSourceIn(database, name)), nil
	case "WRAPPER":
		return wrapperRef(catalog.NameIn(database, name)), nil
	}
	return catalog.Ref{}, errUnsupported
}

// findEntry looks up an element, which must be of the class, if one is given.
func findEntry(ctx context.Context, elements *catalog.Catalog, ref catalog.Ref, class syntax.Keyword) (catalog.Entry, error) {
	entry, err := elements.Entry(ctx, ref)
	if err == nil && class != "" && catalog.Class(class) != entry.Class {
		return entry, fmt.Errorf("%s %s %w; the one of that name is %s", class, ref, catalog.ErrNotFound, entry.Class)
	}
	return entry, err
}

// typedRef reads a name as typed on a command line.
func typedRef(text string) syntax.Ref {
	database, name, isQualified := strings.Cut(text, ".")
	if isQualified {
		return syntax.Ref{Database: syntax.Name(database), Name: syntax.Name(name)}
	}
	return syntax.Ref{Name: syntax.Name(text)}
}

// typedDataSource looks up a data source by its name as typed on a command line.
// The error for an unknown one wraps catalog.ErrNotFound.
func typedDataSource(ctx context.Context, s *Session, typed string) (lineage.Endpoint, error) {
	endpoint, err := s.finder().Endpoint(ctx, catalog.DataSourceIn(s.database, typedRef(typed)))
	if errors.Is(err, catalog.ErrNotFound) {
		return s.finder().Endpoint(ctx, catalog.DataSourceIn(s.database, typedRef(strings.ToLower(typed))))
	}
	return endpoint, err
}

func texts(names []syntax.Name) []string {
	all := make([]string, len(names))
	for i, name := range names {
		all[i] = string(name)
	}
	return all
}

// IsOwnStream reports whether a path means something else in each process, as
// /dev/stdin and a shell's <(command) do.
func IsOwnStream(path string) bool {
	return strings.HasPrefix(path, "/dev/std") || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/")
}

// wholePath resolves a relative path against the session's working folder.
func wholePath(s *Session, path string) (string, error) {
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

func hasSecret(uri string) bool { return catalog.DataSource{URI: uri}.Masked().URI != uri }
