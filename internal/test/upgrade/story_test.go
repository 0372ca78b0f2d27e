package upgrade

import (
	"fmt"
	"path"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/schema"
)

const (
	mib = 1 << 20

	unitPath   = "/system.slice/batch.service"
	unitTenant = "system"
	treeTenant = "root"
	// pendingFor is the wait of the rule Pending.
	pendingFor = 15 * time.Second
)

// truth is what has happened in a story.
type truth struct {
	// CPU is what each tenant used.
	CPU map[string]time.Duration `json:"cpu_ns"`
	// Checkpoint is a moment just before the consumers last saved their state.
	Checkpoint time.Time `json:"checkpoint"`
}

// story is what happens on a site's node, so that every kind of state has something in it at the upgrade.
type story struct {
	*site
	truth
	web, db, cache, unit *lab.FakeCgroup
	orphan               *lab.FakeProcess
}

func newStory(s *site) *story {
	return &story{site: s, truth: truth{CPU: map[string]time.Duration{}}}
}

func (s *story) use(user interface{ Use(time.Duration) }, tenant string, milliseconds int) {
	cpu := time.Duration(milliseconds) * time.Millisecond
	user.Use(cpu)
	s.CPU[tenant] += cpu
}

// container starts a Docker container below a cgroup.
func (s *story) container(parent, name, tenant string) *lab.FakeCgroup {
	cgroup := lab.DockerPath(fmt.Sprint(name, s.CPU))
	s.node.NameContainer(path.Base(cgroup), name, tenant)
	return s.node.Add(parent+cgroup, mib)
}

// job runs a container inside the unit to its end. Only the ledger then knows that its use is not the unit's.
func (s *story) job() {
	job := s.container(unitPath, "job", "jobs")
	s.tick()
	s.use(job, "jobs", 400)
	s.tick()
	job.Remove()
	s.tick()
}

// rename runs a container that gets its first name late, and then another.
func (s *story) rename(name string) *lab.FakeCgroup {
	cgroup := lab.DockerPath(name)
	container := s.node.Add(cgroup, mib)
	for i, next := range []string{name, name + "-old"} {
		s.use(container, "shop", 100*(i+1))
		s.tick()
		s.awaitLog()
		s.node.NameContainer(path.Base(cgroup), next, "shop")
		s.awaitText("usage/*.rename.jsonl", `"name":"`+next+`"`)
	}
	s.tick()
	return container
}

// startTree starts a process tree in the unit. Only the saved trees then know that the orphan belongs to it.
func (s *story) startTree() {
	root := s.node.StartProcess(s.unit, 1)
	s.orphan = s.node.StartProcess(s.unit, root.Pid)
	lab.Write(s.t, s.node.Root, lab.Files{"run/nightly.pid": fmt.Sprintln(root.Pid)})
	s.tick()
	s.orphan.Orphan()
	s.tick()
	s.use(s.orphan, treeTenant, 300)
	s.tick()
}

// work has each lasting workload use some CPU, and the publisher read it.
func (s *story) work() {
	s.use(s.web, "shop", 110)
	s.use(s.db, "store", 130)
	s.use(s.unit, unitTenant, 170)
	s.tick()
}

// before is the part that the release sees.
func (s *story) before() {
	s.awaitLog()
	s.web = s.rename("web")
	s.db = s.container("", "db", "store")
	s.cache = s.container("", "cache", "store")
	s.unit = s.node.Add(unitPath, mib)
	s.db.Set("pids.current", 3)
	s.tick()
	s.work()
	s.startTree()
	s.job()

	s.use(s.cache, "store", 700)
	s.cache.Set("memory.current", 900*mib)
	s.tick()
	s.cache.Set("memory.current", 10*mib)
	s.awaitChanges(schema.Firing, "Queued", "NodeFiring")
	s.db.Set("memory.current", 2048*mib)
	s.awaitChanges(schema.Firing, "Firing", "TenantFiring")
	// A request that has only just been answered may be made again after a kill.
	s.awaitLog()

	s.setOutputsAway(true)
	s.db.Set("pids.current", 1)
	s.awaitText("alerts.jsonl", `"Queued","state":"resolved"`)
	s.tick()
	s.Checkpoint = time.Now()
	s.checkpoint()
	// The lines that follow are in the files and in no checkpoint, so a careless restart writes them twice.
	s.tick()
	s.work()
	s.awaitLog()
}

func (s *story) setOutputsAway(away bool) {
	s.webhook.away.Store(away)
	s.alertmanager.away.Store(away)
}

// after is the part that today's consumers see. It leaves nothing firing.
func (s *story) after() {
	s.tick()
	s.work()
	s.use(s.orphan, treeTenant, 50)
	s.cache.Set("pids.current", 7)
	s.tick()
	s.job()
	time.Sleep(time.Until(s.Checkpoint.Add(pendingFor)))
	s.tick()
	s.cache.Remove()
	s.db.Set("memory.current", mib)
	// Shares, and so the rules on tenants, are a second or two behind the node.
	lab.AwaitTicks(s.t, s.health, int(3*time.Second/interval))
}

// workUnsent uses CPU while there is no broker, so that only the outbox knows of it.
func (s *story) workUnsent() {
	s.tick()
	s.work()
	waiting := lab.Metric(s.health, "outbox_ticks")
	lab.Poll(s.t, "the outbox to reach the disk", func() bool { return lab.Metric(s.health, "outbox_ticks") > waiting+2 })
}
