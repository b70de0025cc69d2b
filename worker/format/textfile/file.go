// Package textfile opens text files.
package textfile

import (
	"path"
	"strings"
)

// Extension returns the extension of a file's text in lower case, and whether that of a compression or an archive follows it.
func Extension(file string) (extension string, packed bool) {
	return strings.ToLower(path.Ext(file)), false
}
