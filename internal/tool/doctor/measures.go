package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/usagebus/usagebus/schema"
)

// measure is a group of fields that are present or absent together. One of them is checked for all.
type measure struct {
	topic string
	field schema.Field
	// controller is its name on cgroup v2, if it needs one.
	controller string
	// v1 and v2 are the remedies for each cgroup version. On v2, a controller that is missing or not delegated comes first.
	v1, v2 string
}

const (
	pressureRemedy = "boot with psi=1 (the kernel needs CONFIG_PSI)"
	swapRemedy     = "boot with swapaccount=1 (before Linux 6.1); the kernel needs CONFIG_SWAP"
)

var measures = []measure{
	{"CPU time", schema.CPUUsageUS, "", "mount the cpuacct controller; under systemd set DefaultCPUAccounting=yes", "use Linux 4.15 or later"},
	{"CPU limits", schema.CPUWeight, "cpu", "mount the cpu controller; systemd puts a unit in it only if it has CPUShares= or CPUQuota=", ""},
	{"memory", schema.MemUsageBytes, "memory", "boot with cgroup_enable=memory; under systemd set DefaultMemoryAccounting=yes", ""},
	{"peak memory", schema.MemPeakBytes, "memory", "enable the memory controller", "use Linux 5.19 or later"},
	{"swap", schema.MemSwapBytes, "memory", swapRemedy, swapRemedy},
	{"OOM kills", schema.OOMKills, "memory", "enable the memory controller, on Linux 4.13 or later", ""},
	{"tasks", schema.Pids, "pids", "mount the pids controller; under systemd set DefaultTasksAccounting=yes", ""},
	{"block I/O", schema.IOReadBytes, "io", "cgroup v1 counts a disk only in the blkio controller, and on newer kernels only once it has a throttle rule: set a generous one, or move to cgroup v2", ""},
	{"pressure", schema.CPUPressureSomeUS, "", "workloads need a cgroup v2 hierarchy, alone or at /sys/fs/cgroup/unified; and " + pressureRemedy, pressureRemedy},
}

func (s *survey) checkNode(r *report) {
	layout := "cgroup v1"
	if s.mount.Unified() {
		layout = "cgroup v2"
	} else if s.mount.Has("unified") {
		layout = "hybrid: v1 controllers, and v2 under unified/"
	}
	if s.captured {
		layout += ", in a captured tree"
	}
	if s.mount.Unified() && !s.mount.Has("cgroup.controllers") && len(s.filter(hasCgroup)) == 0 {
		r.fail("cgroups", "no hierarchy at "+string(s.mount), "mount cgroup2 there, or give --rootfs")
	} else {
		r.ok("cgroups", layout)
	}

	var absent []string
	for _, field := range []schema.Field{schema.CPUCount, schema.CPUUsageUS, schema.MemTotalBytes, schema.MemAvailableBytes} {
		if !s.node.Has(field) {
			absent = append(absent, field.String())
		}
	}
	if len(absent) > 0 {
		r.fail("node", "shares need what is absent: "+strings.Join(absent, ", "),
			"make proc/stat, proc/meminfo and sys/devices/system/cpu readable under --rootfs")
	} else {
		r.ok("node", fmt.Sprintf("%.0f CPUs, %s of memory", s.node.OrZero(schema.CPUCount), mebibytes(s.node.OrZero(schema.MemTotalBytes))))
	}

	counts := map[string]int{}
	for _, w := range s.workloads {
		counts[w.Runtime]++
	}
	var found []string
	for _, runtime := range slices.Sorted(maps.Keys(counts)) {
		found = append(found, fmt.Sprintf("%d %s", counts[runtime], runtime))
	}
	if len(found) == 0 {
		r.warn("workloads", "none found, so their measures cannot be checked",
			"start one, declare your cgroups with --runtime, or widen --include and --exclude")
	} else {
		r.ok("workloads", strings.Join(found, ", "))
	}
}

func (s *survey) checkMeasures(r *report) {
	for _, m := range measures {
		checked := s.filter(m.appliesTo)
		total := len(checked)
		if total == 0 {
			continue
		}
		without := slices.DeleteFunc(checked, func(w *schema.Message) bool { return w.Values.Has(m.field) || s.hasHadNoIO(m, w) })
		if len(without) == 0 {
			r.ok(m.topic, fmt.Sprintf("measured for %d of %[1]d", total))
			continue
		}
		finding := fmt.Sprintf("absent for %d of %d, such as %s", len(without), total, without[0].Name)
		remedy := s.remedy(m, without[0])
		if len(without) == total && (m.field == schema.CPUUsageUS || m.field == schema.MemUsageBytes) {
			r.fail(m.topic, finding, remedy)
		} else {
			r.warn(m.topic, finding, remedy)
		}
	}
}

// appliesTo reports whether a workload should have the measure. One with no memory
// accounting gets a single warning, and none for each detail of memory.
func (m measure) appliesTo(w *schema.Message) bool {
	isDetail := m.controller == "memory" && m.field != schema.MemUsageBytes
	return hasCgroup(w) && (!isDetail || w.Values.Has(schema.MemUsageBytes))
}

// hasHadNoIO reports whether the measure is absent only because there has been no I/O to count.
func (s *survey) hasHadNoIO(m measure, w *schema.Message) bool {
	if m.controller != "io" {
		return false
	}
	text, err := s.mount.Text(w.Cgroup, "io.stat")
	return err == nil && !strings.Contains(text, "rbytes=")
}

func (s *survey) remedy(m measure, w *schema.Message) string {
	offered := func(cgroup string) bool {
		text, err := s.mount.Text(cgroup, "cgroup.controllers")
		return m.controller == "" || err != nil || slices.Contains(strings.Fields(text), m.controller)
	}
	switch {
	case !s.mount.Unified():
		return m.v1
	case !offered("/"):
		return fmt.Sprintf("the %s controller is missing: remove it from cgroup_disable= or boot with cgroup_enable=%[1]s; in a container, have the host delegate it", m.controller)
	case !offered(w.Cgroup):
		return fmt.Sprintf("the %s controller is not delegated: write +%[1]s to cgroup.subtree_control in each cgroup above %s; under systemd, set Delegate=%[1]s on the unit that holds it", m.controller, w.Cgroup)
	}
	return cmp.Or(m.v2, "let this user read the files of the cgroup "+w.Cgroup)
}
