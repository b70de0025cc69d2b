// Package console holds the files of the web console, which runs in the browser on the HTTP API.
package console

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed static
var files embed.FS

// Handler serves the files.
func Handler() http.Handler {
	static, _ := fs.Sub(files, "static")
	return http.FileServerFS(static)
}
