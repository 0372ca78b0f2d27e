package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/lab"
	"github.com/usagebus/usagebus/publisher/snapshot"
	"github.com/usagebus/usagebus/schema"
)

const (
	nodeCPUs = 8
	bootFile = "proc/sys/kernel/random/boot_id"
	// ticksAtRisk is how many ticks' samples a kill -9 may cost.
	ticksAtRisk = 2
)

// node is a publisher on a made-up root file system, and the truth about what happened there.
type node struct {
	*daemon
	root, health string
	interval     time.Duration
	random       *rand.Rand

	running []*container
	all     []*container
	// promised has the events that the publisher noticed, and outlived by a tick.
	promised []event
	// ticksAtKill has the ticks that each killed run had taken.
	ticksAtKill []killedRun
}

type container struct {
	id, dir string
	usedUS  int64
	frozen  bool
}

type event struct {
	kind schema.Event
	id   string
}

type killedRun struct {
	at    time.Time
	ticks int
}

// nodeAt returns a publisher, not yet started, of a root file system.
func (s *site) nodeAt(root, name string, interval time.Duration) *node {
	n := &node{root: root, health: lastingAddress(s.t), interval: interval}
	n.daemon = s.client(name, "usagebus-publisher", "--node", name, "--rootfs", root, "--interval", interval.String(), "--health", n.health)
	n.beforeKill = func() { n.ticksAtKill = append(n.ticksAtKill, killedRun{time.Now(), n.ticks()}) }
	return n
}

func (s *site) newNode(name string, containers int, interval time.Duration, seed uint64) *node {
	root := lab.Tree(s.t, lab.Files{
		bootFile:                           "first\n",
		"proc/meminfo":                     "MemTotal: 16777216 kB\nMemAvailable: 8388608 kB\n",
		"sys/devices/system/cpu/online":    fmt.Sprintf("0-%d\n", nodeCPUs-1),
		"sys/fs/cgroup/cgroup.controllers": "cpu memory pids\n",
		"sys/fs/cgroup/docker/":            "",
	})
	n := s.nodeAt(root, name, interval)
	n.random = rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // seeded on purpose
	for range containers {
		n.add()
	}
	return n
}

func (n *node) ticks() int { return int(metric(n.health, "publisher_ticks_total")) }

// awaitTicks returns once the publisher has taken so many ticks that began after the call.
func (n *node) awaitTicks(count int) {
	n.t.Helper()
	var from int
	await(n.t, n.name+" to answer", func() bool { from = n.ticks(); return from >= 0 })
	await(n.t, n.name+" to tick", func() bool { return n.ticks() > from+count })
}

// awaitDelivery returns once the broker has confirmed the tree as it is now.
func (n *node) awaitDelivery() {
	n.t.Helper()
	n.awaitTicks(1)
	await(n.t, n.name+" to drain its outbox", func() bool {
		return metric(n.health, "outbox_ticks_confirmed_total") > 0 && metric(n.health, "outbox_ticks") == 0
	})
	confirmed := metric(n.health, "outbox_ticks_confirmed_total")
	await(n.t, n.name+" to be live", func() bool { return metric(n.health, "outbox_ticks_confirmed_total") > confirmed+ticksAtRisk })
}

// add makes a container, whose folder appears whole as a cgroup's does.
func (n *node) add() *container {
	cgroup := lab.DockerPath(fmt.Sprint(n.name, " ", len(n.all)))
	c := &container{id: path.Base(cgroup)[:12], dir: filepath.Join(n.root, lab.Mountpoint, cgroup)}
	staging := filepath.Join(n.root, "staging")
	// A publisher that finds a container when it starts dates it by its process.
	pid, startJiffies := 100+len(n.all), snapshot.UptimeUS()/10_000
	lab.Write(n.t, n.root, lab.Files{
		fmt.Sprintf("proc/%d/stat", pid): fmt.Sprintf("%d (work) S%s %d%s\n", pid, strings.Repeat(" 0", 18), startJiffies, strings.Repeat(" 0", 30)),
	})
	lab.Write(n.t, staging, lab.Files{
		"cgroup.procs":  fmt.Sprintln(pid),
		"cgroup.events": "populated 1\n", "pids.current": "1\n", "cpu.stat": c.cpuStat(),
		"memory.current": fmt.Sprintln((1 + n.random.IntN(512)) << 20), "memory.stat": "anon 1048576\nfile 0\ninactive_file 0\n",
	})
	check(os.Rename(staging, c.dir))
	n.running, n.all = append(n.running, c), append(n.all, c)
	return c
}

func (n *node) removeOldest() *container {
	c := n.running[0]
	n.running = n.running[1:]
	check(os.Rename(c.dir, filepath.Join(n.root, "removed-"+c.id)))
	return c
}

// cpuStat has one length, so that it can be overwritten with no moment of being empty.
func (c *container) cpuStat() string { return fmt.Sprintf("usage_usec %-16d\n", c.usedUS) }

func (c *container) setUsed(us int64) {
	c.usedUS = us
	file := must(os.OpenFile(filepath.Join(c.dir, "cpu.stat"), os.O_WRONLY, 0))
	must(file.WriteString(c.cpuStat()))
	check(file.Close())
}

// burn has each container use up to a core for an interval.
func (n *node) burn() {
	for _, c := range n.running {
		if !c.frozen {
			c.setUsed(c.usedUS + 1 + n.random.Int64N(n.interval.Microseconds()))
		}
	}
}

// churn burns CPU, and replaces one container after another, until the context ends.
func (n *node) churn(ctx context.Context) {
	for ctx.Err() == nil {
		// A cgroup takes its counters with it, so the last ones must be seen before it goes.
		n.running[0].frozen = true
		if !n.burnThrough(ctx, 1+ticksAtRisk, n.process.Load()) {
			continue
		}
		witness := n.process.Load()
		if n.ticks() < 1 || witness != n.process.Load() {
			continue
		}
		events := []event{{schema.EventExit, n.removeOldest().id}, {schema.EventStart, n.add().id}}
		if n.burnThrough(ctx, 2, witness) {
			n.promised = append(n.promised, events...)
		}
	}
}

// burnThrough reports whether one run of the publisher took so many whole ticks from now.
func (n *node) burnThrough(ctx context.Context, count int, run *lab.Process) bool {
	for from := -1; ctx.Err() == nil; time.Sleep(n.interval) {
		n.burn()
		switch ticks := n.ticks(); {
		case run != n.process.Load():
			return false
		case from < 0:
			from = ticks
		case ticks > from+count:
			return true
		}
	}
	return false
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("does not depend on the cgroup version")
	}
	t.Parallel()
}
