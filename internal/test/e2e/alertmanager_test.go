package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
)

const memoryRule = `rules:
  - alert: MemoryHigh
    scope: container
    when: name == %q && mem_working_set_bytes > 24MiB
    labels: {severity: page}
    annotations: {summary: "{{ .name }} on {{ .node }} is large"}
`

// hookMessage is all of version 4 of Alertmanager's webhook.
type hookMessage struct {
	Version, GroupKey, Status, Receiver, ExternalURL string
	TruncatedAlerts                                  int
	GroupLabels, CommonLabels, CommonAnnotations     map[string]string
	Alerts                                           []hookAlert
}

type hookAlert struct {
	Status, GeneratorURL, Fingerprint string
	Labels, Annotations               map[string]string
	StartsAt, EndsAt                  time.Time
}

func strictly[Value []postableAlert | hookMessage](t *testing.T, body []byte) (value Value) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil || bytes.Contains(body, []byte(":null")) {
		t.Fatalf("%s: %v", body, err)
	}
	return value
}

// postableAlert has what the API's OpenAPI file allows. Alertmanager itself lets unknown keys pass.
type postableAlert struct {
	Labels, Annotations map[string]string
	StartsAt, EndsAt    time.Time
	GeneratorURL        string
}

func TestARealAlertReachesAlertmanagerOutlastsACrashAndResolves(t *testing.T) {
	lab.AnyKernel(t)
	group, id := startContainer(t, "", lab.Limits{}, lab.Work{})
	theirHook, ourHook := startRecorder(t, nil), startRecorder(t, nil)
	alertmanager := startAlertmanager(t, theirHook.URL)
	proxy := httputil.NewSingleHostReverseProxy(alertmanager)
	proxy.ModifyResponse = func(reply *http.Response) error {
		if reply.StatusCode != http.StatusOK {
			t.Errorf("Alertmanager answered %s", reply.Status)
		}
		return nil
	}
	posts := startRecorder(t, proxy)
	active := func() (alerts []struct{ Labels map[string]string }) {
		_, body := lab.Get(alertmanager.String() + "/api/v2/alerts")
		must.Succeed(t, json.Unmarshal([]byte(body), &alerts))
		return alerts
	}

	s, health, nobody := newSite(t), lab.FreeAddress(t), lab.FreeAddress(t)
	rules, out := filepath.Join(s.dataDir, "rules.yaml"), filepath.Join(s.dataDir, "alerts.jsonl")
	must.Succeed(t, os.WriteFile(rules, fmt.Appendf(nil, memoryRule, id), 0o600))
	s.startBroker()
	s.start("usagebus-publisher", quick, "--node=web1")
	tail := s.start("usagebus", "tail", "--type=alert,node")
	flags := []string{
		"--rules", rules, "--alertmanager", "http://" + nobody + "/SECRET", "--alertmanager", posts.URL,
		"--webhook", "http://me:SECRET@" + nobody + "/SECRET", "--webhook", ourHook.URL,
	}
	live := append([]string{"--out", out, "--health", health}, flags...)
	first := s.start("usagebus-alerts", live...)
	tail.WaitFor(` node +web1`)

	memory := group.Start(lab.Work{HoldBytes: 32 << 20})
	theirHook.await(t, "Alertmanager to notify", 1)
	got := active()
	if len(got) != 1 {
		t.Fatalf("Alertmanager has %v", got)
	}
	for name, want := range map[string]string{"alertname": "MemoryHigh", "severity": "page", "node": "web1", "name": id} {
		if got[0].Labels[name] != want {
			t.Errorf("the label %s is not %s: %v", name, want, got[0].Labels)
		}
	}
	ourHook.await(t, "our webhook", 1)
	first.WaitFor(`cannot send alerts.*output=webhook-1`)
	arguments, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", first.Pid))
	must.Succeed(t, err)
	_, metrics := lab.Get("http://" + health + "/metrics")
	if strings.Contains(string(arguments)+first.Stderr()+metrics, "SECRET") || !strings.Contains(metrics, `usagebus_notify_queued{output="webhook-1"} 1`) {
		t.Errorf("a secret shows, or the queue does not:\n%q\n%s", arguments, metrics)
	}

	// A webhook hears twice of an alert only if the crash comes before its receipt is saved.
	lab.Eventually(t, "the ledgers to be saved", func() bool { return ledgersAtRest(s) })
	first.Signal(syscall.SIGKILL)
	first.Wait()
	before := len(posts.await(t, "a post", 1))
	second := s.start("usagebus-alerts", live...)
	posts.await(t, "the lease to be renewed", before+1)
	if got := active(); len(got) != 1 {
		t.Errorf("after the crash Alertmanager has %v", got)
	}

	memory.Signal(syscall.SIGKILL)
	lab.Eventually(t, "the alert to resolve", func() bool { return len(active()) == 0 })
	tail.WaitFor(` resolved +MemoryHigh`)
	second.Stop(syscall.SIGTERM)
	replay := s.start("usagebus-alerts", append(flags, "--since=1h")...)
	replay.Wait()
	file, err := os.ReadFile(out)
	must.Succeed(t, err)
	if strings.Count(string(file), "\n") != 2 || string(file) != replay.Stdout() || strings.Count(tail.Stdout(), "MemoryHigh") != 2 {
		t.Errorf("want one firing and one resolution in the file, the replay and on NATS:\n%s\n%s", file, replay.Stdout())
	}
	for _, body := range posts.await(t, "the posts", 3) {
		for _, p := range strictly[[]postableAlert](t, body) {
			if !maps.Equal(p.Labels, got[0].Labels) || p.StartsAt.IsZero() || p.EndsAt.Before(p.StartsAt) {
				t.Errorf("posted %s", body)
			}
		}
	}
	expectSameHooks(t, ourHook.await(t, "our webhook", 2), theirHook.await(t, "Alertmanager's webhook", 2))
}

func ledgersAtRest(s site) bool {
	files, _ := filepath.Glob(filepath.Join(s.dataDir, "usagebus-alerts", "*webhook-*")) // with any that is being written
	return len(files) == 2 && !slices.ContainsFunc(files, func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || time.Since(info.ModTime()) < time.Second
	})
}

// expectSameHooks holds what we post to a webhook against what Alertmanager does.
func expectSameHooks(t *testing.T, ours, theirs [][]byte) {
	if len(ours) != 2 || len(theirs) != 2 {
		t.Fatalf("want one firing and one resolution from each:\n%s\n%s", ours, theirs)
	}
	for i := range ours {
		our, their := strictly[hookMessage](t, ours[i]), strictly[hookMessage](t, theirs[i])
		their.ExternalURL = ""
		// The API's times are in milliseconds.
		for _, m := range []hookMessage{our, their} {
			a := &m.Alerts[0]
			a.StartsAt, a.EndsAt = a.StartsAt.Truncate(time.Millisecond), a.EndsAt.Truncate(time.Millisecond)
		}
		if fmt.Sprint(our) != fmt.Sprint(their) {
			t.Errorf("we post\n%s\nand Alertmanager\n%s", ours[i], theirs[i])
		}
	}
}

func TestUpPrintsAlertsAndKeepsThem(t *testing.T) {
	lab.AnyKernel(t)
	_, id := startContainer(t, "", lab.Limits{}, lab.Work{HoldBytes: 32 << 20})
	s, hook := newSite(t), startRecorder(t, nil)
	rules := filepath.Join(s.dataDir, "rules.yaml")
	must.Succeed(t, os.WriteFile(rules, fmt.Appendf(nil, memoryRule, id), 0o600))
	for range 2 {
		up := s.start("usagebus", "up", quick, "--listen=127.0.0.1:0", "--http=127.0.0.1:0", "--rules", rules, "--webhook", hook.URL)
		up.WaitFor(`^\S+ firing +MemoryHigh .*` + id + ` on \S+ is large$`)
		up.Stop(syscall.SIGTERM)
	}
	file, err := os.ReadFile(filepath.Join(s.dataDir, "alerts.jsonl"))
	must.Succeed(t, err)
	if posts := hook.await(t, "the webhook", 1); len(posts) != 1 || bytes.Count(file, []byte("\n")) != 1 {
		t.Errorf("a restart repeated the alert:\n%s\n%s", posts, file)
	}
}
