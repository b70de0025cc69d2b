package storage

import (
	"crypto/rand"
	"fmt"
	"hash/fnv"
	"path"
	"strings"
)

// SiblingPrefix is how the paths of the unfinished copies and the locks of
// target start. They are hidden siblings, which query engines skip. They hold a
// hash of the target's name rather than the name, which may already be as long
// as the file system allows.
func SiblingPrefix(target string) string {
	name := fnv.New64a()
	name.Write([]byte(path.Base(target)))
	return path.Join(path.Dir(target), fmt.Sprintf(".vqload.%016x.", name.Sum64()))
}

// UnfinishedPrefix is the SiblingPrefix of what is written under tag.
func UnfinishedPrefix(target, tag string) string { return SiblingPrefix(target) + tag + "." }

// ClaimPath is the sibling by which the holder of a tag locks target.
func ClaimPath(target, tag string) string { return UnfinishedPrefix(target, tag) + "lock" }

// IsClaim reports whether a path is a ClaimPath.
func IsClaim(sibling string) bool {
	return strings.HasPrefix(path.Base(sibling), ".vqload.") && path.Ext(sibling) == ".lock"
}

// UnfinishedPath returns a new path that starts with UnfinishedPrefix.
func UnfinishedPath(target, tag string) string {
	return UnfinishedPrefix(target, tag) + rand.Text()[:10] + ".tmp"
}
