package storage

import (
	"context"
	"path"
	"path/filepath"
	"strings"
)

// Location is a path on a store.
type Location struct {
	Store Store
	// Root is the scheme and authority, such as "s3a://staging". It is empty
	// for the local disk, and never holds a secret.
	Root string
	Path string
}

// URI writes the location as a Resolver reads it back. The path is not escaped.
func (l Location) URI() string { return l.Root + l.Path }

// IsLocal reports whether Path names a file on this machine.
func (l Location) IsLocal() bool { return l.Root == "" }

// At returns another absolute path on the same store.
func (l Location) At(absolute string) Location {
	l.Path = absolute
	return l
}

// Join returns a location below l.
func (l Location) Join(names ...string) Location {
	return l.At(path.Join(l.Path, path.Join(names...)))
}

// File is a file that existed when it was listed.
type File struct {
	Location
	Entry Entry
}

// Reopener is a Store that needs fewer requests to open a file that it has described.
type Reopener interface {
	// Reopen returns a reader that fails with ErrChanged once that version is gone.
	Reopen(ctx context.Context, file Entry) (Reader, error)
}

// Open is Store.Open, without asking again for what the listing has told.
func (f File) Open(ctx context.Context) (Reader, error) {
	if store, ok := f.Store.(Reopener); ok && f.Entry.Version != "" {
		return store.Reopen(ctx, f.Entry)
	}
	return f.Store.Open(ctx, f.Path)
}

// Canonical writes a URI or a Location.Root in one way for all the schemes that
// reach the same store. It is for comparing, and asks no store.
func Canonical(uri string) string {
	scheme, rest, _ := strings.Cut(uri, "://")
	switch scheme {
	case "s3a", "s3n":
		return "s3://" + rest
	case "abfs", "abfss", "wasb", "wasbs":
		account, below, hasPath := strings.Cut(rest, "/")
		account = strings.Replace(account, ".blob.", ".dfs.", 1)
		if !hasPath {
			return "abfs://" + account
		}
		return "abfs://" + account + "/" + below
	}
	return uri
}

// WithoutLinks follows the symbolic links in a local path, as far as it exists.
func (l Location) WithoutLinks() Location {
	if !l.IsLocal() {
		return l
	}
	if resolved, err := filepath.EvalSymlinks(l.Path); err == nil {
		return l.At(resolved)
	}
	if parent := filepath.Dir(l.Path); parent != l.Path {
		return l.At(parent).WithoutLinks().Join(filepath.Base(l.Path))
	}
	return l
}

// Holds reports whether other is l or lies below it. It follows no link.
func (l Location) Holds(other Location) bool {
	return Canonical(l.Root) == Canonical(other.Root) && strings.HasPrefix(other.Path+"/", strings.TrimSuffix(l.Path, "/")+"/")
}
