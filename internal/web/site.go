package web

import (
	"net/http"

	"github.com/usagebus/usagebus/internal/exposition"
	"github.com/usagebus/usagebus/internal/fleet"
)

// Site is what a server shows.
type Site struct {
	Fleet *fleet.Fleet
	// Connected reports whether the fleet's feed has its broker.
	Connected func() bool
}

// Handler serves the site to those who have the token.
func (s Site) Handler(token string) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", requireToken(token, metrics{s, exposition.New(s.Fleet)}))
	return compressed(routes)
}
