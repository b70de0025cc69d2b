//go:build !linux

package local

import (
	"io/fs"
	"os"
)

func inodeVersion(fs.FileInfo) string { return "" }

func isClosed(string) bool { return false }

func writersOf(*os.File) writers { return unknownWriters }
