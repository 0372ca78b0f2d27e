package e2e

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/usagebus/usagebus/internal/test/lab"
)

// recorder is a server that keeps the bodies it is sent.
type recorder struct {
	*httptest.Server
	mu     sync.Mutex
	bodies [][]byte
}

func startRecorder(t *testing.T, then http.Handler) *recorder {
	r := new(recorder)
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
		if then != nil {
			then.ServeHTTP(w, request)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.bodies = append(r.bodies, body)
	}))
	t.Cleanup(r.Close)
	return r
}

// await waits for so many bodies, and returns all that there are.
func (r *recorder) await(t *testing.T, what string, count int) (bodies [][]byte) {
	t.Helper()
	lab.Eventually(t, what, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		bodies = slices.Clone(r.bodies)
		return len(bodies) >= count
	})
	return bodies
}

// startAlertmanager runs the real one, which tells a webhook of each alert at once.
func startAlertmanager(t *testing.T, webhook string) *url.URL {
	dir := lab.Tree(t, lab.Files{"config.yml": `
route: {receiver: usagebus, group_by: ["..."], group_wait: 0s, group_interval: 200ms}
receivers: [{name: usagebus, webhook_configs: [{url: "` + webhook + `"}]}]`})
	address := &url.URL{Scheme: "http", Host: lab.FreeAddress(t)}
	lab.Start(t, lab.Need(t, "prometheus-alertmanager"), "--config.file", filepath.Join(dir, "config.yml"), "--storage.path", dir,
		"--web.listen-address", address.Host, "--cluster.listen-address=")
	lab.Eventually(t, "Alertmanager to start", func() bool {
		_, body := lab.Get(address.String() + "/-/ready")
		return body == "OK"
	})
	return address
}
