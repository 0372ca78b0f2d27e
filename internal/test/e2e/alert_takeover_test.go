package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/platform/cli"
	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
	"github.com/usagebus/usagebus/schema"
)

// The first judge tells of three alerts. For its successor Stays still fires, but only after its wait,
// and Ends does not. Shared is also held by a judge that runs throughout, and Foreign by one that cannot be asked.
func TestAJudgeTakesOverOnlyWhatNobodyAnswersFor(t *testing.T) {
	lab.AnyKernel(t)
	const shared = "- {alert: Shared, scope: node, when: cpu_count > 0}\n"
	rules := lab.Tree(t, lab.Files{
		"first":  "rules:\n- {alert: Stays, scope: node, when: cpu_count > 0}\n- {alert: Ends, scope: node, when: cpu_count > 0}\n" + shared,
		"next":   "rules:\n- {alert: Stays, scope: node, when: cpu_count > 0, for: 22s}\n- {alert: Ends, scope: node, when: cpu_count < 0, for: 4s}\n",
		"beside": "rules:\n" + shared,
	})
	replace := func(t *testing.T, loseFolder bool, wantHooks ...string) {
		s, hook := newSite(t), startRecorder(t, nil)
		s.startBroker()
		s.url()
		conn := connectWith(t, bus.Flags{DataDir: cli.DataDir{DataDir: s.dataDir}})
		news := listenForNews(t, conn)
		s.start("usagebus-publisher", quick)
		s.start("usagebus-alerts", "--instance=beside", "--rules", rules+"/beside")
		lab.Eventually(t, "Shared", func() bool { return len(news()) > 0 })
		first := s.start("usagebus-alerts", "--instance=first", "--rules", rules+"/first", "--webhook", hook.URL)
		hook.await(t, "three alerts", 3)
		first.Stop(syscall.SIGTERM)
		foreign := &schema.Alert{Alert: "Foreign", State: schema.Firing, Fingerprint: "0123456789abcdef", TimeUS: 1, FiredUS: 1}
		_, err := s.jetStream(t).Publish(t.Context(), foreign.Subject(), schema.MarshalAlert(foreign))
		must.Succeed(t, err)
		instance := "next"
		if loseFolder {
			instance = "first"
			must.Succeed(t, os.RemoveAll(filepath.Join(s.dataDir, instance)))
		}

		next := s.start("usagebus-alerts", "--instance", instance, "--rules", rules+"/next", "--webhook", hook.URL)
		next.WaitFor(`"alert":"Stays"`)
		hook.awaitWords(t, "Ends", `"resolved"`)
		lab.Eventually(t, "the end on NATS", func() bool { return slices.Contains(news(), "Ends resolved") })
		next.Stop(syscall.SIGTERM)
		want := []string{"Ends firing", "Ends resolved", "Foreign firing", "Shared firing", "Stays firing"}
		if got := news(); !slices.Equal(got, want) {
			t.Errorf("NATS had %q, want %q", got, want)
		}
		var hooks []string
		for _, body := range hook.await(t, "", 0)[3:] {
			var told struct {
				Status       string            `json:"status"`
				CommonLabels map[string]string `json:"commonLabels"`
			}
			must.Succeed(t, json.Unmarshal(body, &told))
			hooks = append(hooks, told.CommonLabels["alertname"]+" "+told.Status)
		}
		slices.Sort(hooks)
		if !slices.Equal(hooks, wantHooks) {
			t.Errorf("the successor sent the webhook %q, want %q", hooks, wantHooks)
		}
	}
	lab.RunAtOnce(t, map[string]func(*testing.T){
		"another instance": func(t *testing.T) { replace(t, false, "Ends resolved") },
		// Nothing is left to say that the webhook has had Stays.
		"a lost folder": func(t *testing.T) { replace(t, true, "Ends resolved", "Stays firing") },
	})
}

// listenForNews returns a function that gives, in alphabetical order, the changes that were no repeats.
func listenForNews(t *testing.T, conn *nats.Conn) func() []string {
	var mu sync.Mutex
	var news []string
	_, err := conn.Subscribe(schema.AlertSubjects, func(m *nats.Msg) {
		alert, err := schema.UnmarshalAlert(m.Data)
		if err == nil && m.Header.Get(schema.RepeatHeader) == "" {
			mu.Lock()
			defer mu.Unlock()
			news = append(news, fmt.Sprint(alert.Alert, " ", alert.State))
		}
	})
	must.Succeed(t, err)
	must.Succeed(t, conn.Flush())
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Sorted(slices.Values(news))
	}
}
