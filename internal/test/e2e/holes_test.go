package e2e

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/usagebus/usagebus/consumer/usagelog"
	"github.com/usagebus/usagebus/internal/test/lab"
)

// The pause is within one interval, so only the kernel's notice of the cgroup can tell of the job.
func TestAJobThatThePublisherNeverSawIsAHole(t *testing.T) {
	lab.NewCgroup(t, "/docker", lab.Limits{})
	s, health := newSite(t), lab.FreeAddress(t)
	s.startBroker()
	s.url()
	log := s.start("usagebus-log")
	publisher := s.start("usagebus-publisher", "--interval=1h", "--health", health)
	lab.Poll(t, "the first tick", func() bool { return lab.Metric(health, "outbox_ticks_confirmed_total") > 0 })
	lab.Eventually(t, "the log to have it", func() bool {
		awaited, _ := usagelog.ReadAwaited(filepath.Join(s.dataDir, usagelog.DefaultDir))
		return len(awaited) > 0 && awaited[0].Node != ""
	})

	publisher.Pause()
	job := lab.NewCgroup(t, lab.DockerPath("unseen"), lab.Limits{})
	job.Start(lab.Work{Burn: true})
	time.Sleep(200 * time.Millisecond)
	job.Kill()
	job.Remove()
	publisher.Signal(syscall.SIGCONT)
	publisher.Stop(syscall.SIGTERM)
	log.Stop(syscall.SIGTERM)

	report := s.start("usagebus", "report")
	if status := report.Wait(); status != 3 || !strings.Contains(report.Stdout(), "a workload went before its last usage was read") {
		t.Errorf("the status is %d, after\n%s", status, report.Stdout())
	}
}
