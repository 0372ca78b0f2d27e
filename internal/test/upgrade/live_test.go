package upgrade

import (
	"flag"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/manual"
)

var releaseDir = flag.String("release", "", "a checkout of the release, with its programs in bin; `make test-upgrade` gives it")

// hubServices are those that a fleet has once.
var hubServices = []service{broker, usageLog, shares, alerts}

// needRelease skips even in CI, where `make test-upgrade` is a step of its own.
func needRelease(t *testing.T) programs {
	if *releaseDir == "" {
		t.Skip("`make test-upgrade` runs this")
	}
	return programsIn(filepath.Join(*releaseDir, "bin"))
}

func TestLiveUpgradeAfterAKill(t *testing.T) {
	release := needRelease(t)
	everything := func(layout []service) func(*testing.T) {
		return func(t *testing.T) {
			s := newStory(newSite(t, t.TempDir()))
			s.start(release, layout...)
			s.before()
			if s.running[broker] != nil {
				s.end(syscall.SIGKILL, broker)
				s.workUnsent()
			}
			s.upgrade(layout...)
			s.finish(today, layout)
		}
	}
	// The node keeps the address and secret that the release's hub gave it.
	partOfAFleet := func(hub programs, upgraded ...service) func(*testing.T) {
		return func(t *testing.T) {
			s := newStory(newSite(t, t.TempDir()))
			s.start(release, hubServices...)
			s.remote = []string{"--server", s.brokerURL(release), "--data-dir", t.TempDir()}
			s.start(release, publisher)
			s.before()
			s.upgrade(upgraded...)
			s.finish(hub, layouts["services"])
		}
	}
	lab.RunAtOnce(t, map[string]func(*testing.T){
		"up":                  everything(layouts["up"]),
		"services":            everything(layouts["services"]),
		"the hub alone":       partOfAFleet(today, hubServices...),
		"the publisher alone": partOfAFleet(release, publisher),
	})
}

// upgrade kills some of the release's daemons, starts today's in their place, and tells the rest of the story.
func (s *story) upgrade(names ...service) {
	s.end(syscall.SIGKILL, names...)
	// Only the counters know of this, if the publisher is among them.
	s.use(s.web, "shop", 70)
	s.setOutputsAway(false)
	s.start(today, names...)
	s.after()
	// This makes room for the last container, which would set off NodeFiring again.
	s.db.Remove()
	s.tick()
}

func TestLiveCommandsOfTheReleaseRun(t *testing.T) {
	needRelease(t)
	manual.RunCommands(t, *releaseDir)
}

func TestLiveSubscriberOfTheReleaseReads(t *testing.T) {
	needRelease(t)
	// Debian's Python is the one that has its python3-msgpack.
	python := lab.Need(t, "/usr/bin/python3")
	if exec.Command(python, "-c", "import msgpack").Run() != nil {
		lab.Unavailable(t, "needs Python's msgpack")
	}
	s := newStory(newSite(t, t.TempDir()))
	s.use(s.container("", "web", "shop"), "shop", 1230)
	s.start(today, up)
	subscriber := exec.Command(python, filepath.Join(*releaseDir, "docs/subscriber.py"))
	subscriber.Env = []string{"NATS_URL=" + s.brokerURL(today)}
	lab.StartCommand(t, subscriber).WaitFor(`^\{"node": "node1", "name": "web", "cpu_usage_us": 1230000, "mem_working_set_bytes": 1048576\}$`)
}
