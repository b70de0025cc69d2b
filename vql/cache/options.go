package cache

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Invalidation is a value of 'cache_invalidate', which says what becomes of the old rows in a preload.
type Invalidation string

const (
	allRows      Invalidation = "all_rows"
	matchingRows Invalidation = "matching_rows"
	matchingKey  Invalidation = "matching_pk"
)

// Options are a statement's CONTEXT keys about the cache. Queued jobs store a digest
// of them as JSON, so the names and the order of the fields must not change.
type Options struct {
	Off, Preload, NoResults bool
	Invalidation            Invalidation
}

// Set reads a CONTEXT key, and reports whether it is one of the cache's.
func (o *Options) Set(name, value string, notice func(string)) (isKnown bool, err error) {
	value = strings.ToLower(value)
	choices := []string{"true", "false"}
	switch name {
	case "cache":
		choices = []string{"on", "off"}
		o.Off = value == "off"
	case "cache_preload":
		o.Preload = value == "true"
	case "cache_return_query_results":
		o.NoResults = value == "false"
	case "cache_invalidate":
		choices = []string{string(allRows), string(matchingRows), string(matchingKey)}
		o.Invalidation = Invalidation(value)
	case "cache_atomic_operation", "cache_load_on_error":
		if name == "cache_atomic_operation" && value == "false" || name == "cache_load_on_error" && value == "true" {
			notice(fmt.Sprintf("'%s' has no effect: a cache keeps its old rows until all the new ones are loaded", name))
		}
	case "cache_invalidate_block_size":
		notice(fmt.Sprintf("'%s' has no effect: old rows go with their table", name))
		return true, nil
	default:
		return false, nil
	}
	if !slices.Contains(choices, value) {
		return true, fmt.Errorf("'%s' takes %s", name, strings.Join(choices, " or "))
	}
	return true, nil
}

// Misspelt returns the error for a CONTEXT key that is nearly one of the cache's, or nil.
func Misspelt(name string) error {
	const mostTypos = 2
	for _, key := range []string{"cache", "cache_preload", "cache_return_query_results", "cache_invalidate", "cache_wait_for_load"} {
		if levenshtein.ComputeDistance(name, key) <= mostTypos {
			return fmt.Errorf("there is no CONTEXT key '%s'; did you mean '%s'?", name, key)
		}
	}
	return nil
}
