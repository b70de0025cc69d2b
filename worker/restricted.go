package worker

import (
	"slices"
	"strings"
)

// RestrictedKeys returns the CONTEXT keys that an error advises and that only administrators may give.
func RestrictedKeys(err error) (keys []string) {
	if hinted, hasHint := err.(interface{ Advice() Hint }); hasHint {
		keys = strings.Fields(hinted.Advice().Restricted)
	}
	switch wrapper := err.(type) { //nolint:errorlint // This walks the whole tree.
	case interface{ Unwrap() error }:
		keys = append(keys, RestrictedKeys(wrapper.Unwrap())...)
	case interface{ Unwrap() []error }:
		for _, cause := range wrapper.Unwrap() {
			keys = append(keys, RestrictedKeys(cause)...)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
