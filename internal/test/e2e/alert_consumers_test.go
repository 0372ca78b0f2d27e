package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/platform/cli"
	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
	"github.com/usagebus/usagebus/schema"
)

// The built-in rules, without their waits. Heard shows that a consumer is known.
const consumerRules = `rules:
  - {alert: Heard, scope: consumer, when: not silent}
  - {alert: Gone, scope: consumer, when: silent}
  - {alert: Loss, scope: consumer, when: lost_messages > 0, keep_firing_for: 1h}
  - {alert: Unhealthy, scope: consumer, when: unhealthy, annotations: {summary: "{{ .trouble }}"}}
`

func consumerRulesFile(t *testing.T) string {
	return lab.File(t, "rules.yaml", consumerRules)
}

func TestAConsumerThatIsKilledIsMissedAndOneThatIsStoppedIsNot(t *testing.T) {
	lab.AnyKernel(t)
	s, hook := newSite(t), startRecorder(t, nil)
	out := filepath.Join(s.dataDir, "alerts.jsonl")
	s.startBroker()
	tail := s.start("usagebus", "tail")
	alerts := s.start("usagebus-alerts", "--rules", consumerRulesFile(t), "--webhook", hook.URL, "--out", out)
	hook.awaitWords(t, "Heard", `"consumer":"usagebus-alerts"`)
	log, shares := s.start("usagebus-log"), s.start("usagebus-shares")
	hook.awaitWords(t, "Heard", "usagebus-log")
	hook.awaitWords(t, "Heard", "usagebus-shares")
	shares.Stop(syscall.SIGTERM)
	log.Signal(syscall.SIGKILL)

	// Rubbish, a status on another's subject and one in the program's own name change nothing.
	host, err := os.Hostname()
	must.Succeed(t, err)
	conn := connectWith(t, bus.Flags{DataDir: cli.DataDir{DataDir: s.dataDir}})
	own := &schema.Status{Host: host, Name: "usagebus-alerts", StartedUS: time.Now().UnixMicro(), IntervalUS: 1e6, LostMessages: 1}
	must.Succeed(t, conn.Publish("usage.v1.consumer.a.b", []byte("rubbish")))
	must.Succeed(t, conn.Publish("usage.v1.consumer.a.b", schema.MarshalStatus(&schema.Status{Host: "a", Name: "c", IntervalUS: 1e6, LostMessages: 1})))
	must.Succeed(t, conn.Publish(own.Subject(), schema.MarshalStatus(own)))
	alerts.WaitFor(`skipped a consumer's status`)

	hook.awaitWords(t, "Gone", "usagebus-log")
	tail.WaitFor(` firing +Gone .*usagebus-log`)
	alerts.Stop(syscall.SIGTERM)
	file, err := os.ReadFile(out)
	must.Succeed(t, err)
	if text := string(file); strings.Count(text, `"alert":"Gone"`) != 1 || strings.Contains(text, "Loss") {
		t.Errorf("the file has\n%s", text)
	}
	if strings.Contains(tail.Stderr(), "skipped") {
		t.Errorf("tail said %s", tail.Stderr())
	}
}

func TestAlertsTellOfTheirOwnTroubleWithoutABroker(t *testing.T) {
	lab.AnyKernel(t)
	hook, health := startRecorder(t, nil), lab.FreeAddress(t)
	alerts := newSite(t).start("usagebus-alerts", "--rules", consumerRulesFile(t), "--health", health,
		"--webhook", hook.URL, "--webhook", "http://"+lab.FreeAddress(t)+"/SECRET")
	hook.awaitWords(t, "Unhealthy", "not connected to the broker")
	alerts.WaitFor(`"alert":"Unhealthy"`)
	said := lab.AwaitHealth(t, health, http.StatusServiceUnavailable, "the alert output webhook-2 has been failing")
	if strings.Contains(said, "SECRET") || !strings.Contains(said, "connection refused") || strings.Contains(said, "webhook-1") {
		t.Errorf("/healthz says %q", said)
	}
	alerts.Stop(syscall.SIGTERM)
}

func TestAStatusThatIsDeniedIsLoggedOnceAndHarmsNothing(t *testing.T) {
	lab.AnyKernel(t)
	address := serveConfig(t, `authorization {users = [{user: old, password: old, permissions: {publish: {deny: "usage.v1.consumer.>"}}}]}`)
	s, server, health := newSite(t), "--server=nats://old:old@"+address, lab.FreeAddress(t)
	s.start("usagebus-publisher", quick, server)
	shares := s.start("usagebus-shares", quick, "--format=jsonl", server, "--health", health)
	shares.WaitFor(`alerts cannot see this consumer`)
	time.Sleep(consumer.StatusInterval) // for the next status to be due
	shares.WaitFor(memoryShare)
	lab.AwaitHealth(t, health, http.StatusOK, "ok")
	shares.Stop(syscall.SIGTERM)
	if said := shares.Stderr(); strings.Count(said, "alerts cannot see") != 1 || strings.Count(said, "Permissions Violation") > 1 {
		t.Errorf("the log has\n%s", said)
	}
}
