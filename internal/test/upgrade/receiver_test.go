package upgrade

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
	"github.com/usagebus/usagebus/schema"
)

// change is an alert that fired or resolved, as an output was told of it.
type change struct {
	Rule  string            `json:"rule"`
	State schema.AlertState `json:"state"`
	At    time.Time         `json:"at"`
}

// receiver stands in for a webhook or for Alertmanager.
type receiver struct {
	*httptest.Server
	// away has it answer 503.
	away atomic.Bool

	mutex sync.Mutex
	taken []change
}

// postedAlert is an alert in either's format.
type postedAlert struct {
	Labels           map[string]string
	StartsAt, EndsAt time.Time
}

func newReceiver(t *testing.T) *receiver {
	r := new(receiver)
	r.Server = httptest.NewServer(r)
	t.Cleanup(r.Close)
	return r
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil || r.away.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	var message struct{ Alerts []postedAlert }
	if request.URL.Path == "/api/v2/alerts" {
		must.Do(json.Unmarshal(body, &message.Alerts))
	} else {
		must.Do(json.Unmarshal(body, &message))
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, alert := range message.Alerts {
		// To Alertmanager, a firing alert is one that ends some minutes from now.
		if alert.EndsAt.IsZero() || time.Until(alert.EndsAt) > time.Minute {
			r.taken = append(r.taken, change{alert.Labels["alertname"], schema.Firing, alert.StartsAt})
		} else {
			r.taken = append(r.taken, change{alert.Labels["alertname"], schema.Resolved, alert.EndsAt})
		}
	}
}

func (r *receiver) changes() []change {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Clone(r.taken)
}

// awaitChanges waits until the webhook and Alertmanager have been told that some rules' alerts are in a state.
func (s *site) awaitChanges(state schema.AlertState, rules ...string) {
	s.t.Helper()
	for _, rule := range rules {
		lab.Eventually(s.t, "the outputs to hear that "+rule+" is "+string(state), func() bool {
			return !timeOf(s.webhook.changes(), rule, state).IsZero() && !timeOf(s.alertmanager.changes(), rule, state).IsZero()
		})
	}
}

// timeOf returns when a rule's alert first came to a state, or zero if it never did.
func timeOf(changes []change, rule string, state schema.AlertState) time.Time {
	for _, c := range changes {
		if c.Rule == rule && c.State == state {
			return c.At
		}
	}
	return time.Time{}
}
