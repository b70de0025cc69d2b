package storage

import (
	"path/filepath"
	"strings"
)

// Canonical spells a URI or a Location.Root in one way for all the schemes that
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
