package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
)

// The stream cannot make this alert again: only the clock set it off, after the last message.
func TestASilentNodesAlertOutlastsACrash(t *testing.T) {
	lab.AnyKernel(t)
	s, hook := newSite(t), startRecorder(t, nil)
	rules, out := filepath.Join(s.dataDir, "rules.yaml"), filepath.Join(s.dataDir, "alerts.jsonl")
	must.Succeed(t, os.WriteFile(rules, []byte("rules: [{alert: Silent, scope: node, when: silent}]"), 0o600))
	s.startBroker()
	first := s.start("usagebus-alerts", "--rules", rules, "--out", out)
	tail, publisher := s.start("usagebus", "tail"), s.start("usagebus-publisher")
	tail.WaitFor(`(?s) node .* node .* node `)
	publisher.Stop(syscall.SIGTERM)
	tail.WaitFor(` firing +Silent`)
	lab.Eventually(t, "a checkpoint with the alert", func() bool {
		state, _ := os.ReadFile(filepath.Join(s.dataDir, "usagebus-alerts", "state.msgpack"))
		return bytes.Contains(state, []byte("fingerprint"))
	})
	first.Signal(syscall.SIGKILL)
	first.Wait()

	// A new output is told what is firing.
	s.start("usagebus-alerts", "--rules", rules, "--out", out, "--webhook", hook.URL)
	hook.await(t, "the webhook", 1)
	s.start("usagebus-publisher")
	tail.WaitFor(` resolved +Silent`)
	hook.await(t, "the resolution", 2)
	file, err := os.ReadFile(out)
	must.Succeed(t, err)
	if firings, ends := bytes.Count(file, []byte(`"firing"`)), bytes.Count(file, []byte(`"resolved"`)); firings != 1 || ends != 1 {
		t.Errorf("want one firing and one resolution:\n%s", file)
	}
}
