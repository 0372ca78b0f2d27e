package web

import (
	"embed"
	"io/fs"
	"net/http"
	"strings"
)

// page holds no figure and no name, so it needs no secret.
//
//go:embed page
var page embed.FS

// pageFiles names the modules along with the page, or the browser would find them one level of imports at a time.
func pageFiles() http.Handler {
	files, _ := fs.Sub(page, "page") // these names and patterns are valid
	parts, _ := fs.Glob(files, "*.js")
	views, _ := fs.Glob(files, "views/*.js")
	preload := "<" + strings.Join(append(parts, views...), ">; rel=modulepreload, <") + ">; rel=modulepreload"
	server := http.FileServerFS(files)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			w.Header().Set("Link", preload)
		}
		server.ServeHTTP(w, r)
	})
}
