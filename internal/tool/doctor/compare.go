package doctor

import (
	"fmt"
	"math"
	"strings"

	"github.com/usagebus/usagebus/schema"
)

var compared = []struct {
	label  string
	field  schema.Field
	format func(float64) string
}{
	{"CPU time", schema.CPUUsageUS, func(us float64) string { return fmt.Sprintf("%.2f s", us/1e6) }},
	{"tasks", schema.Pids, func(count float64) string { return fmt.Sprintf("%.0f", count) }},
	{"memory", schema.MemUsageBytes, mebibytes},
	{"working set", schema.MemWorkingSetBytes, mebibytes},
	{"anonymous", schema.MemAnonBytes, mebibytes},
	{"files and tmpfs", schema.MemFileBytes, mebibytes},
	{"swap", schema.MemSwapBytes, mebibytes},
	{"peak", schema.MemPeakBytes, mebibytes},
	{"own memory limit", schema.MemAllocBytes, mebibytes},
	{"read from disk", schema.IOReadBytes, mebibytes},
	{"written to disk", schema.IOWriteBytes, mebibytes},
}

// mebibytes keeps to one unit, so that a column can be added up by eye.
func mebibytes(bytes float64) string { return fmt.Sprintf("%.1f MiB", bytes/(1<<20)) }

func (s *survey) compare(r *report, w *schema.Message) {
	r.heading(fmt.Sprintf("Workload %s (%s, id %s, tenant %s)", w.Name, w.Runtime, w.ID, w.Tenant))
	var library schema.Values
	var procs processes
	if hasCgroup(w) {
		r.note(w.Cgroup)
		var err error
		if library, err = s.mount.Read(w.Cgroup); err != nil {
			r.note("containerd/cgroups " + err.Error())
		}
		procs = readProcesses(s.rootfs, s.mount.Processes(w.Cgroup))
	} else {
		r.note("A process tree has no cgroup to compare with: our reading is procfs's.")
	}

	const layout = "%-18s%20s%20s%18s"
	r.text.WriteByte('\n')
	r.row(layout, "", "usagebus", "containerd/cgroups", "procfs")
	for _, row := range compared {
		cell := func(values *schema.Values) string {
			if value, known := values.Get(row.field); known {
				return row.format(value)
			}
			return "-"
		}
		r.row(layout, row.label, cell(&w.Values), cell(&library), cell(&procs.values))
	}
	if w.Values.Has(schema.MemUsageBytes) && library.OrZero(schema.MemUsageBytes) > 0 {
		s.explainMemory(r, w, &library, &procs)
	}
}

// explainMemory leads from procfs's figure to ours, in steps that add up.
func (s *survey) explainMemory(r *report, w *schema.Message, library *schema.Values, procs *processes) {
	total := func(label string, bytes float64) { r.row("%-60s%16s", label, mebibytes(bytes)) }
	step := func(label string, bytes float64) {
		sign := "+ "
		if math.Signbit(bytes) {
			sign = "- "
		}
		total(sign+label, math.Abs(bytes))
	}
	usage, anon, file := library.OrZero(schema.MemUsageBytes), library.OrZero(schema.MemAnonBytes), library.OrZero(schema.MemFileBytes)

	r.heading("Why memory differs")
	if procs.count > 0 {
		resident := procs.values.OrZero(schema.MemUsageBytes)
		total(fmt.Sprintf("  resident in procfs, summed over processes (%d)", procs.count), resident)
		if procs.closed == 0 {
			step("pages shared between processes, beyond each one's part", -procs.repeated)
			step("mapped files, and pages charged to another cgroup", anon-(resident-procs.repeated))
		} else {
			step("shared pages and mapped files (run as root to split them)", anon-resident)
		}
	}
	total("= anonymous memory", anon)
	if tmpfs, known := s.mount.Tmpfs(w.Cgroup); known {
		step("page cache, mapped or not", file-tmpfs)
		step("tmpfs and shared memory", tmpfs)
	} else {
		step("page cache and tmpfs, mapped or not", file)
	}
	step("kernel memory, and pages charged ahead in batches", usage-anon-file)
	total("= charged to the cgroup", usage)

	ours, inside := w.Values.OrZero(schema.MemUsageBytes), 0.0
	inners := s.those(func(inner *schema.Message) bool {
		return hasCgroup(inner) && strings.HasPrefix(inner.Cgroup, w.Cgroup+"/")
	})
	for _, inner := range inners {
		inside += inner.Values.OrZero(schema.MemUsageBytes)
	}
	if len(inners) > 0 {
		step(fmt.Sprintf("workloads inside it (%d), which have their own samples", len(inners)), -inside)
	}
	if rest := ours - (usage - inside); rest != 0 {
		step("change between readings; tracked or excluded work inside", rest)
	}
	total("= mem_usage_bytes", ours)
	if workingSet, known := w.Values.Get(schema.MemWorkingSetBytes); known {
		step("inactive page cache, which the kernel drops first", -(ours - workingSet))
		total("= mem_working_set_bytes, which shares use", workingSet)
	}
}
