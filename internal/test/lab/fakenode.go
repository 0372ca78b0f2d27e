package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usagebus/usagebus/internal/test/must"
)

const (
	// Jiffy is the unit of the times in /proc. CPU time that is a multiple of it adds up exactly.
	Jiffy = 10 * time.Millisecond
	// FakeCPUs is how many processors a [FakeNode] has.
	FakeCPUs = 8
)

// FakeNode is a made-up machine with cgroup v2, for a publisher's --rootfs. It
// keeps its books as a kernel does: CPU time that a cgroup uses also counts in
// the cgroups around it and in /proc/stat. One goroutine at a time may change it.
type FakeNode struct {
	Root string

	t       testing.TB
	busy    time.Duration
	lastPid int
	groups  map[string]*FakeCgroup
}

// FakeCgroup is a cgroup of a [FakeNode].
type FakeCgroup struct {
	Path string
	// Used is its CPU counter.
	Used time.Duration

	node *FakeNode
}

// NewFakeNode makes a machine that has used nothing.
func NewFakeNode(t testing.TB, bootID string) *FakeNode {
	t.Helper()
	n := &FakeNode{t: t, lastPid: 100, groups: map[string]*FakeCgroup{}}
	n.Root = Tree(t, Files{
		"etc/passwd":                       "root:x:0:0::/root:/bin/sh\n",
		"proc/meminfo":                     "MemTotal: 16777216 kB\nMemAvailable: 8388608 kB\n",
		"proc/stat":                        n.stat(),
		"sys/devices/system/cpu/online":    fmt.Sprintf("0-%d\n", FakeCPUs-1),
		"sys/fs/cgroup/cgroup.controllers": "cpu memory pids\n",
		"sys/fs/cgroup/docker/":            "",
	})
	n.SetBootID(bootID)
	return n
}

// SetBootID changes the boot id, and nothing else.
func (n *FakeNode) SetBootID(id string) {
	Write(n.t, n.Root, Files{"proc/sys/kernel/random/boot_id": id + "\n"})
}

func (n *FakeNode) stat() string {
	return fmt.Sprintf("cpu  %-16d 0 0 1000 0 0 0 0 0 0\n", n.busy/Jiffy)
}

// overwrite changes a file to a text of the same length, so that no reader finds it empty.
func (n *FakeNode) overwrite(name, text string) {
	file, err := os.OpenFile(filepath.Join(n.Root, name), os.O_WRONLY, 0)
	must.Succeed(n.t, err)
	defer file.Close()
	_, err = file.WriteString(text)
	must.Succeed(n.t, err)
}

// Add makes a cgroup with one process. Its folder appears whole, as a real one does.
func (n *FakeNode) Add(cgroup string, memoryBytes int64) *FakeCgroup {
	c := &FakeCgroup{Path: cgroup, node: n}
	// A publisher that finds a cgroup when it starts dates it by its process.
	process := n.StartProcess(c, 1)
	staging := filepath.Join(n.Root, "staging")
	Write(n.t, staging, Files{
		"cgroup.procs":   fmt.Sprintln(process.Pid),
		"cgroup.events":  "populated 1\n",
		"cpu.stat":       "usage_usec " + padded(0),
		"pids.current":   padded(1),
		"memory.current": padded(memoryBytes),
		"memory.stat":    "anon 1048576\nfile 0\ninactive_file 0\n",
	})
	must.Succeed(n.t, os.MkdirAll(filepath.Dir(c.Dir()), 0o755))
	must.Succeed(n.t, os.Rename(staging, c.Dir()))
	n.groups[cgroup] = c
	return c
}

func padded(value int64) string { return fmt.Sprintf("%-16d\n", value) }

// Dir returns the cgroup's folder.
func (c *FakeCgroup) Dir() string { return filepath.Join(c.node.Root, Mountpoint, c.Path) }

func (c *FakeCgroup) overwrite(file, text string) {
	c.node.overwrite(filepath.Join(Mountpoint, c.Path, file), text)
}

// Set changes a file that holds one number, such as memory.current.
func (c *FakeCgroup) Set(file string, value int64) { c.overwrite(file, padded(value)) }

// SetUsed changes this cgroup's CPU counter and no other, as a reset does.
func (c *FakeCgroup) SetUsed(used time.Duration) {
	c.Used = used
	c.overwrite("cpu.stat", "usage_usec "+padded(used.Microseconds()))
}

// Use adds CPU time to the cgroup, those around it and the node.
func (c *FakeCgroup) Use(cpu time.Duration) {
	n := c.node
	for cgroup := c.Path; cgroup != "/"; cgroup = path.Dir(cgroup) {
		if group := n.groups[cgroup]; group != nil {
			group.SetUsed(group.Used + cpu)
		}
	}
	n.busy += cpu
	n.overwrite("proc/stat", n.stat())
}

// Empty ends the cgroup's processes. Its counters can be read until it is removed.
func (c *FakeCgroup) Empty() {
	c.Set("pids.current", 0)
	c.overwrite("cgroup.events", "populated 0\n")
	Write(c.node.t, c.Dir(), Files{"cgroup.procs": ""})
}

// Remove takes the cgroup away at one stroke, with its counters.
func (c *FakeCgroup) Remove() {
	n := c.node
	removed := filepath.Join(n.Root, "removed")
	must.Succeed(n.t, os.Rename(c.Dir(), removed))
	must.Succeed(n.t, os.RemoveAll(removed))
	delete(n.groups, c.Path)
}

// NameContainer writes what Docker keeps about the container with a 64-digit id. Its Compose project is its tenant.
func (n *FakeNode) NameContainer(id, name, project string) {
	type config struct{ Labels map[string]string }
	text, err := json.Marshal(struct {
		Name   string
		Config config
	}{"/" + name, config{map[string]string{"com.docker.compose.project": project}}})
	must.Succeed(n.t, err)
	dir := filepath.Join(n.Root, "var/lib/docker/containers", id)
	Write(n.t, dir, Files{"new": string(text)})
	must.Succeed(n.t, os.Rename(filepath.Join(dir, "new"), filepath.Join(dir, "config.v2.json")))
}

// FakeProcess is a process of root's on a [FakeNode].
type FakeProcess struct {
	Pid int

	group       *FakeCgroup
	parent      int
	start, used time.Duration
}

// StartProcess makes a process in a cgroup.
func (n *FakeNode) StartProcess(group *FakeCgroup, parent int) *FakeProcess {
	n.lastPid++
	p := &FakeProcess{Pid: n.lastPid, group: group, parent: parent, start: time.Duration(UptimeUS()) * time.Microsecond}
	staging := filepath.Join(n.Root, "staging")
	Write(n.t, staging, Files{
		"stat":   p.stat(),
		"comm":   "work\n",
		"cgroup": "0::" + group.Path + "\n",
		"status": "Name:\twork\nUid:\t0\t0\t0\t0\nVmRSS:\t64 kB\n",
	})
	must.Succeed(n.t, os.Rename(staging, filepath.Join(n.Root, "proc", fmt.Sprint(p.Pid))))
	return p
}

// stat gives fields 4 (the parent), 14 (user time), 20 (threads) and 22 (the start) of proc(5).
func (p *FakeProcess) stat() string {
	zeros := func(count int) string { return strings.Repeat(" 0", count) }
	return fmt.Sprintf("%d (work) S %07d%s %012d%s 1 0 %d%s\n", p.Pid, p.parent, zeros(9), p.used/Jiffy, zeros(5), p.start/Jiffy, zeros(30))
}

func (p *FakeProcess) writeStat() {
	p.group.node.overwrite(fmt.Sprintf("proc/%d/stat", p.Pid), p.stat())
}

// Use adds CPU time to the process and its cgroup.
func (p *FakeProcess) Use(cpu time.Duration) {
	p.used += cpu
	p.writeStat()
	p.group.Use(cpu)
}

// Orphan gives the process to process 1, so that /proc no longer says whose it was.
func (p *FakeProcess) Orphan() {
	p.parent = 1
	p.writeStat()
}

// UptimeUS reads CLOCK_BOOTTIME, by which publishers stamp their ticks.
func UptimeUS() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // fails only for an unknown clock
	return now.Nano() / 1e3
}
