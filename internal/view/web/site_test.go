package web

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/internal/view/fleet/fleettest"
)

const testToken = "0123456789abcdef"

func handlerOf(t testing.TB, f *fleet.Fleet) http.Handler {
	return Site{Fleet: f, Connected: func() bool { return true }, LogDir: t.TempDir()}.Handler(testToken)
}

func serveFleet(t testing.TB, f *fleet.Fleet) (address string) {
	server := httptest.NewServer(handlerOf(t, f))
	t.Cleanup(server.Close)
	return server.URL
}

func viewAt[View any](t *testing.T, address, token string) View {
	t.Helper()
	var reply struct{ View View }
	if got := get(t, address, token); json.Unmarshal([]byte(got.body), &reply) != nil {
		t.Fatalf("%s: %d %s", address, got.status, got.body)
	}
	return reply.View
}

var privatePaths = []string{
	"/metrics", "/api/status", "/api/shares", "/api/nodes", "/api/containers", "/api/container", "/api/alerts", "/api/events", "/api/report", "/api/report.csv",
}

func TestOnlyThePagesOwnFilesNeedNoSecret(t *testing.T) {
	address := serveFleet(t, fleet.New(nil))
	for _, path := range privatePaths {
		for token, want := range map[string]int{"": 401, testToken[1:]: 401, testToken + "0": 401, testToken: 200} {
			got := get(t, address+path+"?token="+testToken, token)
			if got.status != want || got.header.Get("Cache-Control") != "no-store" || got.header.Get("Set-Cookie")+got.header.Get("Access-Control-Allow-Origin") != "" {
				t.Errorf("%s with %q: %v", path, token, got)
			}
		}
	}
	got := get(t, address, "")
	if got.status != 200 || got.header.Get("Content-Security-Policy") != contentPolicy || got.header.Get("Referrer-Policy") != "no-referrer" {
		t.Error(got)
	}
}

func TestBadQueriesNameTheirFault(t *testing.T) {
	address := serveFleet(t, fleet.New(nil))
	for _, path := range []string{
		"/metrics?collect[]=odd", "/api/containers?sort=odd", "/api/report?by=odd", "/api/report?since=odd", "/api/report?tz=odd", "/api/report.csv?cpu-price=odd",
	} {
		if got := get(t, address+path, testToken); got.status != http.StatusBadRequest || !strings.Contains(got.body, "odd") {
			t.Errorf("%s: %d %s", path, got.status, got.body)
		}
	}
}

func TestPagesHoldEveryContainerOnceAndInOrder(t *testing.T) {
	f, _ := fleettest.New(120).Fleet(t, 3)
	address := serveFleet(t, f) + "/api/containers?"
	var rows []containerRow
	for page := range 3 {
		rows = append(rows, viewAt[containersView](t, fmt.Sprint(address, "sort=mem&page=", page+1), testToken).Containers.Rows...)
	}
	ids := map[string]bool{}
	for _, row := range rows {
		ids[row.ID] = true
	}
	if len(rows) != 120 || len(ids) != 120 || !slices.IsSortedFunc(rows, func(a, b containerRow) int { return cmp.Compare(*b.Mem, *a.Mem) }) {
		t.Errorf("%d rows of %d containers, or out of order", len(rows), len(ids))
	}
	if last := viewAt[containersView](t, address+"sort=mem&reverse=1&page=99999999999999999999", testToken).Containers; last.Page != 3 || last.Rows[19].ID != rows[0].ID {
		t.Errorf("past the end of the reversed list: %+v", last)
	}
	narrowed := viewAt[containersView](t, address+"node=node-001&q=REDIS+shop", testToken)
	if l := narrowed.Containers; l.Total != 1 || !strings.HasPrefix(l.Rows[0].Name, "redis") || len(narrowed.NodePast.Time) != 3 {
		t.Errorf("narrowed: %+v", narrowed)
	}
}

func TestChartHasTheLargestTenants(t *testing.T) {
	f, _ := fleettest.New(300).Fleet(t, 3) // shares begin with the second tick
	view := viewAt[sharesView](t, serveFleet(t, f)+"/api/shares", testToken)
	sum := func(row tenantRow) (sum float32) {
		for _, share := range row.Spark {
			sum += share
		}
		return sum
	}
	slices.SortFunc(view.Tenants.Rows, func(a, b tenantRow) int { return cmp.Compare(sum(b), sum(a)) })
	for i, row := range view.Tenants.Rows {
		if charted := slices.ContainsFunc(view.Charted, func(p sharePast) bool { return p.Tenant == row.Tenant }); charted != (i < chartedTenants) {
			t.Errorf("%s is number %d, and charted is %v", row.Tenant, i+1, charted)
		}
	}
	if len(view.Charted) != chartedTenants {
		t.Errorf("%d tenants are charted", len(view.Charted))
	}
}

func TestAContainerShowsOnlyItsOwnEventsAndAlerts(t *testing.T) {
	f, _ := fleettest.New(20).Fleet(t, 150) // two are killed for their memory meanwhile
	address := serveFleet(t, f) + "/api/"
	events := viewAt[list[eventRow]](t, address+"events?sort=node", testToken)
	if events.Total != 2 {
		t.Fatalf("%+v", events)
	}
	killed := events.Rows[0]
	view := viewAt[containerView](t, address+"container?node="+killed.Node+"&id="+killed.ID, testToken)
	if !slices.EqualFunc(view.Events.Rows, events.Rows[:1], func(a, b eventRow) bool { return a.Key == b.Key }) ||
		len(view.Alerts) != 1 || view.Alerts[0].ID != killed.ID || len(view.Past.Time) != 150 {
		t.Errorf("%+v", view)
	}
}

func TestAFeedThatStandsStillFailsTheScrape(t *testing.T) {
	f, step := fleettest.New(10).Fleet(t, 3)
	synctest.Test(t, func(t *testing.T) {
		handler := handlerOf(t, f)
		scrapeAfter := func(pause time.Duration) int {
			time.Sleep(pause)
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, remoteRequest("/metrics"))
			return response.Code
		}
		got := []int{scrapeAfter(0), scrapeAfter(maxLag), scrapeAfter(maxLag)}
		step()
		if got = append(got, scrapeAfter(time.Hour)); !slices.Equal(got, []int{200, 200, 503, 200}) {
			t.Error(got)
		}
	})
}

func remoteRequest(path string) *http.Request {
	request := httptest.NewRequest(http.MethodGet, path, nil)
	request.Header = http.Header{"Authorization": {"bearer " + testToken}, "Accept-Encoding": {"gzip"}}
	return request
}

func TestAScrapeFromAnotherMachineIsCompressed(t *testing.T) {
	f, _ := fleettest.New(10).Fleet(t, 3)
	request, response := remoteRequest("/metrics"), httptest.NewRecorder()
	handlerOf(t, f).ServeHTTP(response, request)
	if text := must(io.ReadAll(must(gzip.NewReader(response.Body)))); strings.Count(string(text), "\ncontainer_last_seen{") != 10 {
		t.Errorf("%s", text)
	}
}

// BenchmarkRequest has the server's work for 10,000 containers, with gzip.
func BenchmarkRequest(b *testing.B) {
	f, _ := fleettest.New(10_000).Fleet(b, 60)
	handler := handlerOf(b, f)
	for _, path := range []string{"metrics", "api/shares", "api/containers", "api/containers?q=api+eu&sort=name"} {
		b.Run(path, func(b *testing.B) {
			request := remoteRequest("/" + path)
			for b.Loop() {
				response := httptest.NewRecorder()
				handler.ServeHTTP(response, request)
				b.ReportMetric(float64(response.Body.Len()), "bytes")
			}
		})
	}
}
