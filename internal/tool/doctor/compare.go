package doctor

import (
	"fmt"
	"math"
	"strings"

	"github.com/usagebus/usagebus/internal/text/table"
	"github.com/usagebus/usagebus/schema"
)

// comparedField is a row of the table of readings.
type comparedField struct {
	label  string
	field  schema.Field
	format func(float64) string
}

var compared = []comparedField{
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

// compare sets our reading of a workload beside those of two libraries.
func (s *survey) compare(r *report, w *schema.Message) {
	r.heading(fmt.Sprintf("Workload %s (%s, id %s, tenant %s)", w.Name, w.Runtime, w.ID, w.Tenant))
	var library schema.Values
	var procs processes
	if hasCgroup(w) {
		r.note(w.Cgroup)
		var err error
		library, err = s.mount.Read(w.Cgroup)
		if err != nil {
			r.note("containerd/cgroups " + err.Error())
		}
		procs = readProcesses(s.rootfs, s.mount.Processes(w.Cgroup))
	} else {
		r.note("A process tree has no cgroup to compare with: our reading is procfs's.")
	}

	readings := table.Table[comparedField]{Indent: 2, Columns: []table.Column[comparedField]{
		{MinWidth: 18, Text: func(row comparedField) string { return row.label }},
		{Title: "usagebus", MinWidth: 18, Figure: readingOf(&w.Values)},
		{Title: "containerd/cgroups", Figure: readingOf(&library)},
		{Title: "procfs", MinWidth: 16, Figure: readingOf(&procs.values)},
	}}
	r.text.WriteByte('\n')
	_ = readings.Write(&r.text, compared) // A builder has no errors.
	if w.Values.Has(schema.MemUsageBytes) && library.OrZero(schema.MemUsageBytes) > 0 {
		r.heading("Why memory differs")
		_ = termTable.Write(&r.text, s.explainMemory(w, &library, &procs))
	}
}

func readingOf(values *schema.Values) func([]byte, comparedField) []byte {
	return func(dst []byte, row comparedField) []byte {
		value, known := values.Get(row.field)
		if !known {
			return append(dst, '-')
		}
		return append(dst, row.format(value)...)
	}
}

// term is a line of a sum.
type term struct {
	label string
	bytes float64
}

var termTable = table.Table[term]{Indent: 2, Columns: []table.Column[term]{
	{MinWidth: 60, Text: func(t term) string { return t.label }},
	{MinWidth: 14, Figure: func(dst []byte, t term) []byte { return append(dst, mebibytes(t.bytes)...) }},
}}

// explainMemory leads from procfs's figure to ours, in steps that add up.
func (s *survey) explainMemory(w *schema.Message, library *schema.Values, procs *processes) (terms []term) {
	total := func(label string, bytes float64) { terms = append(terms, term{label, bytes}) }
	step := func(label string, bytes float64) {
		sign := "+ "
		if math.Signbit(bytes) {
			sign = "- "
		}
		total(sign+label, math.Abs(bytes))
	}
	usage := library.OrZero(schema.MemUsageBytes)
	anon := library.OrZero(schema.MemAnonBytes)
	file := library.OrZero(schema.MemFileBytes)

	if procs.count > 0 {
		resident := procs.values.OrZero(schema.MemUsageBytes)
		total(fmt.Sprintf("  resident in procfs, summed over processes (%d)", procs.count), resident)
		if procs.unreadable == 0 {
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
	inners := s.filter(func(inner *schema.Message) bool {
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
	return terms
}
