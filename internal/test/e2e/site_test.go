package e2e

import (
	"path"
	"testing"

	"github.com/usagebus/usagebus/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	// quick is the interval of tests that measure nothing.
	quick = "--interval=250ms"
	// memoryShare matches a JSON share, which takes a publisher's samples to make.
	memoryShare = `"mem_bytes":[1-9]`
)

// site is a data folder, whose programs find each other through it.
type site struct {
	t       testing.TB
	dataDir string
}

func newSite(t testing.TB) site { return site{t: t, dataDir: t.TempDir()} }

func (s site) start(program string, args ...string) *lab.Process {
	s.t.Helper()
	return lab.Start(s.t, lab.Program(s.t, program), append(args, "--data-dir", s.dataDir)...)
}

func (s site) startBroker() *lab.Process {
	s.t.Helper()
	return s.start("usagebus", "broker", "--listen=127.0.0.1:0")
}

// url waits for the site's broker, and returns what `usagebus env` says of it.
func (s site) url() string {
	s.t.Helper()
	return lab.BrokerURL(s.t, lab.Program(s.t, "usagebus"), s.dataDir)
}

// startContainer runs work in a Docker container of the test's own, and
// returns its id, which is also its name and tenant for lack of metadata.
func startContainer(t *testing.T, name string, limits lab.Limits, work lab.Work) (*lab.Cgroup, string) {
	t.Helper()
	group := lab.NewCgroup(t, lab.DockerPath(t.Name()+name), limits)
	group.Start(work)
	return group, path.Base(group.Path)[:12]
}
