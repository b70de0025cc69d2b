//go:build !linux

package local

import (
	"io/fs"
	"os"
)

func renameExclusive(from, to string) error { return renameByLink(from, to) }

func startWriteback(*os.File, int64, int64) {}

func inodeVersion(fs.FileInfo) string { return "" }

func isClosed(string) bool { return false }

func writersOf(*os.File) writers { return unknownWriters }
